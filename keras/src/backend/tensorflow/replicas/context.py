"""What strategy and step are running, and sums over their replicas."""

from __future__ import annotations

from typing import Any
from typing import Sequence

import tensorflow as tf

from keras.src import tree
from keras.src.backend.tensorflow import internals

_TPU_STRATEGIES = (
    tf.distribute.TPUStrategy,
    tf.distribute.experimental.TPUStrategy,
    tf.compat.v1.distribute.experimental.TPUStrategy,
)


def in_scope() -> bool:
    """Whether the current strategy has more than one replica."""
    return internals.replica_count(tf.distribute.get_strategy()) > 1


def replica_context() -> Any:
    """Returns the context of this replica if there are others, or `None`."""
    return tf.distribute.get_replica_context() if in_scope() else None


def on_workers(strategy: Any) -> bool:
    """Whether some of the strategy's replicas are in other processes."""
    return (
        isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy)
        and strategy.extended._in_multi_worker_mode()
        and strategy.num_replicas_in_sync > 1
    )


def on_tpu(strategy: Any) -> bool:
    """Whether one trace serves all replicas, which therefore cannot meet."""
    return isinstance(strategy, _TPU_STRATEGIES)


def can_weigh(strategy: Any) -> bool:
    """Whether there are several replicas, each with a trace of its own."""
    return internals.replica_count(strategy) > 1 and not on_tpu(strategy)


def is_split(data: Any) -> bool:
    """Whether each replica gets a part of `data`, and not all of it."""
    return any(
        isinstance(leaf, tf.distribute.DistributedValues)
        for leaf in tree.flatten(data)
    )


def overrides(model: Any, *methods: str) -> bool:
    """Whether any of these methods of `model` is the user's."""
    from keras.src.models.model import Model

    return any(
        getattr(getattr(model, name), "__func__", None)
        is not getattr(Model, name)
        for name in methods
    )


def sum_over_replicas(strategy: Any, parts: Sequence[Sequence[Any]]) -> Any:
    """Adds up tensors, in a cross-replica context.

    This takes no collective in one process, and a single one on workers.

    Args:
        strategy: The strategy.
        parts: For each sum, the tensors of this process's replicas. Their
            shapes are static.

    Returns:
        The list of sums.
    """
    sums = [tf.add_n(list(tensors)) for tensors in parts]
    if not on_workers(strategy):
        return sums
    # A GPU refuses to all-reduce int32 and bfloat16.
    single = all(value.dtype == tf.float32 for value in sums)
    common = tf.float32 if single else tf.float64
    flat = [tf.reshape(tf.cast(value, common), [-1]) for value in sums]
    packed = strategy.reduce("SUM", tf.concat(flat, axis=0), axis=None)
    pieces = tf.split(packed, [value.shape.num_elements() for value in sums])
    return [
        tf.cast(tf.reshape(piece, value.shape), value.dtype)
        for piece, value in zip(pieces, sums)
    ]
