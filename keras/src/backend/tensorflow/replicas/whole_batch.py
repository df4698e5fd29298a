"""Gives each replica the rows of all, in the order of one device's batch.

All replicas then compute the same function of the same rows. So each finds the
whole gradient for its own rows, and the backward pass exchanges nothing.
"""

from __future__ import annotations

import contextlib
from typing import Any
from typing import Callable

import tensorflow as tf

from keras.src import ops
from keras.src import tree
from keras.src.backend.tensorflow.replicas import context
from keras.src.backend.tensorflow.replicas import meetings

_ATTRIBUTES = ("_keras_mask", "_keras_logits")  # What losses read on a tensor.
_COMPOSITES = (tf.RaggedTensor, tf.SparseTensor)
_CHUNK = 1 << 16
_TINY = 1e-7  # Pads an output. No mask undoes the logarithm of 0.


def with_attributes(leaves: list[Any]) -> list[Any]:
    """Each leaf, followed by its `_ATTRIBUTES` or by None."""
    return [
        value
        for leaf in leaves
        for value in (leaf, *(getattr(leaf, a, None) for a in _ATTRIBUTES))
    ]


def pack(args: Any, values: list[Any]) -> Any:
    """Undoes `with_attributes` of the leaves of `args`."""
    stride = 1 + len(_ATTRIBUTES)
    for offset, name in enumerate(_ATTRIBUTES, 1):
        for leaf, value in zip(values[::stride], values[offset::stride]):
            if value is not None:
                setattr(leaf, name, value)
    return tree.pack_sequence_as(args, values[::stride])


def call(step: Any, fn: Callable[[Any], Any], args: Any) -> Any:
    """Returns `fn(args)` for the rows of all replicas.

    The gradient of this replica's rows is N times as large, since the caller
    takes 1/N of the result, and no other replica adds to it.
    """
    leaves = with_attributes(tree.flatten(args))
    own = {
        i: leaf if isinstance(leaf, _COMPOSITES) else tf.convert_to_tensor(leaf)
        for i, leaf in enumerate(leaves)
        if len(getattr(leaf, "shape", ()))
    }
    replicas = step.strategy.num_replicas_in_sync
    replica = tf.distribute.get_replica_context()
    place = int(tf.get_static_value(replica.replica_id_in_sync_group))

    def merge(strategy: Any, getters: Any) -> Any:
        local = [get() for get in strategy.experimental_local_results(getters)]
        if context.on_workers(strategy):
            in_loop = step.model.steps_per_execution > 1
            local = _from_workers(strategy, place, local, in_loop)
        constants = [[_on_values(_constant, x) for x in xs] for xs in local]
        return lambda: constants

    parts = meetings.meet(step.model, merge, lambda: list(own.values()))()
    # The pieces of a batch are dealt out to the workers in turn.
    devices = len(step.strategy.extended.worker_devices)
    order = sorted(range(replicas), key=lambda r: r % devices)
    outputs = set(map(id, tree.flatten(args[1])))
    for i, column in zip(own, zip(*parts)):
        mine = _on_values(_gradient_times(replicas), own[i])
        pieces = [mine if r == place else column[r] for r in order]
        leaves[i] = concat(pieces, _TINY if id(leaves[i]) in outputs else 0)

    def call_with(shape: Callable[[Any], Any] | None) -> Any:
        values = list(leaves)
        for i, part in own.items():
            if shape and isinstance(part, tf.Tensor):
                values[i] = tf.ensure_shape(values[i], shape(part.shape))
        return fn(pack(args, values))

    if tf.executing_eagerly() or not context.on_workers(step.strategy):
        return call_with(None)
    # A trace cannot know another worker's sizes. It takes its own for them, and
    # checks that in each step, but only for those that `fn` is likely to need.
    masks = leaves[1 :: 1 + len(_ATTRIBUTES)]
    free = max(
        [1, *(part.shape.rank - 1 for part in own.values())]
        + [len(mask.shape) for mask in masks if mask is not None]
    )
    with contextlib.suppress(Exception):
        return call_with(lambda s: ([None] * free + [*s[free:]])[: s.rank])
    with contextlib.suppress(Exception):
        return call_with(lambda s: [None, *s[1:]])
    return call_with(lambda s: [s[0] and s[0] * replicas, *s[1:]])


def _constant(x: Any) -> Any:
    with tf.device(x.device):
        return tf.stop_gradient(x)


def _gradient_times(factor: int) -> Callable[[Any], Any]:
    @tf.custom_gradient
    def scaled(x: Any) -> Any:
        return tf.identity(x), lambda dy: tf.convert_to_tensor(dy) * factor

    return lambda x: scaled(x) if x.dtype.is_floating else x


def _on_values(fn: Callable[[Any], Any], part: Any) -> Any:
    if isinstance(part, _COMPOSITES):
        return part.with_values(_on_values(fn, part.values))
    return fn(part)


def concat(parts: list[Any], fill: float = 0) -> Any:
    """Joins rows, and pads the shorter ones at their end with `fill`."""
    if isinstance(parts[0], tf.SparseTensor):
        return tf.sparse.concat(0, parts, expand_nonconcat_dims=True)
    inner = parts[0].shape[1:]
    alike = inner.is_fully_defined() and all(
        part.shape[1:] == inner for part in parts
    )
    if isinstance(parts[0], tf.Tensor) and not alike:
        shapes = [ops.shape(part)[1:] for part in parts]
        ends = [
            tf.reduce_max(axis) if any(map(tf.is_tensor, axis)) else max(axis)
            for axis in zip(*shapes)
        ]
        value = fill if parts[0].dtype.is_floating else 0
        parts = [
            tf.pad(
                part,
                [[0, 0], *([0, n - m] for n, m in zip(ends, shape))],
                constant_values=value,
            )
            for part, shape in zip(parts, shapes)
        ]
    return tf.concat(parts, axis=0)


def _from_workers(
    strategy: Any, first: int, local: list[list[Any]], in_loop: bool
) -> list[list[Any]]:
    """Returns each replica's tensors, given those from replica `first` on.

    Each worker adds its values into a vector of zeros. Unlike TensorFlow's
    gather, that keeps the replicas' order and takes any shapes.
    """
    replicas, end = strategy.num_replicas_in_sync, first + len(local)
    flat = [tf.nest.flatten(part, expand_composites=True) for part in local]
    shapes = [tf.concat([tf.shape(x, tf.int64) for x in xs], 0) for xs in flat]
    table = tf.pad(shapes, [[first, replicas - end], [0, 0]])
    table = strategy.reduce("SUM", table, axis=None)
    tables = tf.split(table, [x.shape.rank for x in flat[0]], axis=1)
    sizes = [tf.reduce_prod(table, axis=1) for table in tables]

    groups: dict[Any, list[int]] = {}
    for i, x in enumerate(flat[0]):
        groups.setdefault(_wire_dtype(x.dtype), []).append(i)
    found: dict[int, Any] = {}
    for dtype, members in groups.items():
        pieces = []
        for i in members:
            pieces += [
                tf.zeros([tf.reduce_sum(sizes[i][:first])], dtype),
                *(tf.reshape(tf.cast(xs[i], dtype), [-1]) for xs in flat),
                tf.zeros([tf.reduce_sum(sizes[i][end:])], dtype),
            ]
        total = _sum(strategy, tf.concat(pieces, 0), in_loop)
        lengths = tf.concat([sizes[i] for i in members], 0)
        split = iter(tf.split(total, lengths, num=replicas * len(members)))
        for i in members:
            found[i] = [
                tf.cast(tf.reshape(next(split), shape), flat[0][i].dtype)
                for shape in tf.unstack(tables[i], replicas)
            ]
    columns = [found[i] for i in sorted(found)]
    return [
        [_like(leaf, components) for leaf in local[0]]
        for components in map(iter, zip(*columns))
    ]


def _wire_dtype(dtype: Any) -> Any:
    """One that holds every value, and that a GPU can all-reduce."""
    if dtype.is_integer and dtype.size > 2:
        return tf.int64
    return tf.float64 if dtype == tf.float64 else tf.float32


def _sum(strategy: Any, vector: Any, in_loop: bool) -> Any:
    if not in_loop:
        return strategy.reduce("SUM", vector, axis=None)
    # A collective takes only one shape in each run of a graph.
    size = tf.size(vector)
    chunks = tf.reshape(tf.pad(vector, [[0, -size % _CHUNK]]), [-1, _CHUNK])
    sums = tf.map_fn(
        lambda chunk: strategy.reduce("SUM", chunk, axis=None),
        chunks,
        parallel_iterations=1,
    )
    return tf.reshape(sums, [-1])[:size]


def _like(leaf: Any, components: Any) -> Any:
    first = next(components)
    if isinstance(leaf, tf.SparseTensor):
        return tf.SparseTensor(first, next(components), next(components))
    if isinstance(leaf, tf.RaggedTensor):
        splits = [next(components) for _ in range(leaf.ragged_rank)]
        return tf.RaggedTensor.from_nested_row_splits(first, splits)
    return first
