"""Records what goes into and out of each layer, inside the very step that is compared.

A tensor is kept as four random projections of each of its first rows. They leave the step
through a variable, which works in any graph, under XLA and on each replica.
"""

import threading
from typing import Any

import tensorflow as tf

from tfpatch.verify import places
from tfpatch.verify.wrapping import wrap

_SLOTS, _ROWS = 2048, 128
_HASHES = [[506952113, 1013904223, 1664525011, 1103515245]]


def _sketch(tensor: Any) -> Any:
    """A header of [1, rows, values in a row, 0], and then the rows."""
    shape = tf.concat([tf.shape(tensor), [1]], 0)
    rows, width = shape[0], tf.reduce_prod(shape[1:])
    flat = tf.reshape(tf.cast(tf.stop_gradient(tensor), tf.float32), [rows, width])[:_ROWS]
    index = tf.range(1, width + 1)[:, None]
    signs = tf.sign(tf.cast(index * index * _HASHES, tf.float32))  # The products wrap around.
    header = tf.cast([[1, rows, width, 0]], tf.float32)
    padding = tf.zeros([_ROWS, 4])
    return tf.concat([header, tf.matmul(flat, signs), padding], 0)[: _ROWS + 1]


class Taps(threading.local):
    """Each replica is traced in a thread, with its own `stack` of the layers being called."""

    def __init__(self, store: Any, found: dict[Any, dict[str, Any]]) -> None:
        self.store, self.found = store, found
        self.stack: list[Any] = []

    @classmethod
    def start(cls, keras: Any, strategy: Any, on: bool) -> "Taps":
        with strategy.scope():
            on_read = {"synchronization": tf.VariableSynchronization.ON_READ, "trainable": False}
            taps = cls(tf.Variable(tf.zeros([_SLOTS, _ROWS + 1, 4]), **on_read), {})
        if on:
            wrap(keras.layers.Layer, "__call__", taps._call)
        return taps

    def _call(self, original: Any, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._tap(layer, "input", [args, kwargs])
        self.stack.append(layer)
        try:
            result = original(layer, *args, **kwargs)
        finally:
            self.stack.pop()
        self._tap(layer, "output", result)
        return result

    def _tap(self, layer: Any, side: str, values: Any) -> None:
        if tf.distribute.in_cross_replica_context():  # Keras is only working out shapes.
            return
        for index, value in enumerate(tf.nest.flatten(values)):
            tensor = value.flat_values if isinstance(value, tf.RaggedTensor) else value
            if not isinstance(tensor, tf.Tensor) or (side == "input" and "tapped" in vars(tensor)):
                continue
            if not (tensor.dtype.is_floating or tensor.dtype.is_integer or tensor.dtype.is_bool):
                continue
            tensor.tapped = True
            tap = self.found.setdefault((id(layer), side, index), {"slot": len(self.found)})
            if "layer" not in tap:
                tap.update(layer=layer, side=side, index=index, line=places.caller())
                tap["parent"] = self.stack[-1] if self.stack else None
            tap["outermost"] = side == "output" and not self.stack
            if tap["slot"] < _SLOTS:
                place = {"resource": self.store.handle, "indices": [tap["slot"]]}
                old = tf.raw_ops.ResourceGather(dtype=tf.float32, **place)
                first = tf.where(old[0, 0, 0] > 0, old, _sketch(tensor))  # Later calls leave it.
                tf.raw_ops.ResourceScatterUpdate(updates=first, **place)

    def take(self, strategy: Any) -> dict[str, Any]:
        """Each tap's sketches since the last call, one for each local replica."""
        parts = strategy.experimental_local_results(self.store)
        values = [part.numpy() for part in parts]
        for part in parts:
            part.assign(tf.zeros_like(part))
        slots = {key: tap["slot"] for key, tap in self.named().items() if tap["slot"] < _SLOTS}
        return {
            key: [v[slot, : 1 + int(v[slot, 0, 1])].copy() for v in values]
            for key, slot in slots.items()
            if values[0][slot, 0, 0]
        }

    def named(self) -> dict[str, dict[str, Any]]:
        """The taps in the order of the step, under keys that hold in other processes."""
        namesakes: dict[str, dict[int, int]] = {}
        named = {}
        for (identity, side, index), tap in self.found.items():
            same = namesakes.setdefault(tap["layer"].name, {})
            named[f"{tap['layer'].name} {same.setdefault(identity, len(same))} {side} {index}"] = (
                tap
            )
        return named
