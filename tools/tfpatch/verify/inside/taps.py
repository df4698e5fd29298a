"""Records what goes into and out of each layer, inside the very step that is compared.

A tensor is kept as four random projections of each of its first rows. They leave the step
through a variable, which works in any graph, under XLA and on each replica.
"""

import threading
from typing import Any

import tensorflow as tf

from tfpatch.verify import places
from tfpatch.verify.inside import replicas
from tfpatch.verify.inside.state import ARM, FACTS, PLAN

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


class _Calling(threading.local):
    """Each replica is traced in a thread, with its own stack of the layers being called."""

    def __init__(self) -> None:
        self.stack: list[Any] = []
        self.muted = False  # A loop calls its model between steps too.


calling = _Calling()
_store: list[replicas.Local] = []
_found: dict[Any, dict[str, Any]] = {}
_layers: dict[int, Any] = {}


def start() -> None:
    _store.append(replicas.Local(tf.zeros([_SLOTS, _ROWS + 1, 4])))
    FACTS["tapping"] = ARM.taps


def _is_on() -> bool:
    on_replica = replicas.in_run() or not PLAN.distributed
    # In cross-replica context, Keras is only working out shapes.
    in_step = replicas.in_training() and not tf.distribute.in_cross_replica_context()
    return bool(_store) and on_replica and in_step


def call(original: Any, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not calling.stack:
        calling.muted = PLAN.loop and kwargs.get("training") is False
    _tap(layer, "input", [args, kwargs])
    calling.stack.append(layer)
    try:
        result = original(layer, *args, **kwargs)
    finally:
        calling.stack.pop()
    _tap(layer, "output", result)
    return result


def _tap(layer: Any, side: str, values: Any) -> None:
    if not _is_on():
        return
    _layers.setdefault(id(layer), layer)
    for index, value in enumerate(tf.nest.flatten(values) if not calling.muted else []):
        tensor = value.flat_values if isinstance(value, tf.RaggedTensor) else value
        if not isinstance(tensor, tf.Tensor) or (side == "input" and "tapped" in vars(tensor)):
            continue
        if not (tensor.dtype.is_floating or tensor.dtype.is_integer or tensor.dtype.is_bool):
            continue
        tensor.tapped = True
        tap = _found.setdefault((id(layer), side, index), {"slot": len(_found)})
        if "layer" not in tap:
            tap.update(layer=layer, side=side, line=places.caller())
            tap["parent"] = calling.stack[-1] if calling.stack else None
        tap["outermost"] = side == "output" and not calling.stack
        _keep(tap["slot"], tensor)


def loss(line: str, target: Any) -> None:
    """Keeps the sum of what a loop differentiates at that line."""
    if _is_on():
        tap = _found.setdefault(f"loss {line}", {"slot": len(_found)})
        _keep(tap["slot"], tf.reduce_sum(tf.stop_gradient(target)))


def _keep(slot: int, tensor: Any) -> None:
    if ARM.taps and slot < _SLOTS:
        place = {"resource": _store[0].handle, "indices": [slot]}
        old = tf.raw_ops.ResourceGather(dtype=tf.float32, **place)
        first = tf.where(old[0, 0, 0] > 0, old, _sketch(tensor))  # Later calls leave it.
        tf.raw_ops.ResourceScatterUpdate(updates=first, **place)


def take() -> dict[str, Any]:
    """Each tap's sketches since the last call, one for each local replica."""
    values = [part.numpy() for part in _store[0].parts]
    _store[0].assign_all(tf.zeros_like(values[0]))
    slots = {key: tap["slot"] for key, tap in named().items() if tap["slot"] < _SLOTS}
    return {
        key: [v[slot, : 1 + int(v[slot, 0, 1])].copy() for v in values]
        for key, slot in slots.items()
        if values[0][slot, 0, 0]
    }


def named() -> dict[str, dict[str, Any]]:
    """The taps in the order of the step, under keys that hold in other processes."""
    namesakes: dict[str, dict[int, int]] = {}
    found = {}
    for key, tap in _found.items():
        if "layer" in tap:
            (identity, side, index), name = key, tap["layer"].name
            same = namesakes.setdefault(name, {})
            key = f"layer {name} {same.setdefault(identity, len(same))} {side} {index}"
        found[key] = tap
    return found


def layers() -> list[Any]:
    """Those that the steps have called, each before those that it calls."""
    return list(_layers.values())
