"""Seeds that give each replica's examples random values of their own.

A `SeedGenerator` has the same state on all replicas. That is right for what one
device draws once per batch, such as noise on a weight or a coin that skips a
block: the replicas have to agree on it. So a seed is made to differ only for a
draw that has one row per example.
"""

from __future__ import annotations

import contextlib
from typing import Any
from typing import Iterator
from typing import Sequence

import tensorflow as tf

from keras.src import tree
from keras.src.backend.common import KerasVariable
from keras.src.backend.common import global_state
from keras.src.backend.tensorflow.replicas import context
from keras.src.random.seed_generator import SeedGenerator
from keras.src.random.seed_generator import draw_seed

_BATCH_SIZES = "replica_batch_sizes"
# Far from any small step, because layers are often seeded with n, n + 1, ...
_STRIDE = 0x9E3779B9


def _is_variable(x: Any) -> bool:
    return isinstance(x, (KerasVariable, tf.Variable))


def _batch_sizes() -> tuple[int | None, ...]:
    return global_state.get_global_attribute(_BATCH_SIZES, ())


@contextlib.contextmanager
def batch_scope(inputs: Any) -> Iterator[None]:
    """Notes the batch size of a layer's inputs, for the draws in its call."""
    outer = _batch_sizes()
    sizes = [
        x.shape[0]
        for x in tree.flatten(inputs)
        if tf.is_tensor(x) and not _is_variable(x) and x.shape.rank
    ]
    global_state.set_global_attribute(_BATCH_SIZES, (*outer, *sizes[:1]))
    try:
        yield
    finally:
        global_state.set_global_attribute(_BATCH_SIZES, outer)


def _can_differ(seed: Any) -> bool:
    # An integer seed promises the same values at every call.
    stateful = seed is None or isinstance(seed, SeedGenerator)
    return stateful and context.replica_context() is not None


def _own(drawn: Any) -> Any:
    replica = tf.distribute.get_replica_context().replica_id_in_sync_group
    step = tf.constant([_STRIDE, 0], "int64")
    return tf.cast(drawn, "int64") + tf.cast(replica, "int64") * step


def draw_for_shape(seed: Any, shape: Any) -> Any:
    """`draw_seed` for random values of that `shape`.

    The draw is per example if its first dimension is unknown while tracing, or
    is the batch size of a layer that is being called.
    """
    drawn = draw_seed(seed)
    if not _can_differ(seed):
        return drawn
    if tf.executing_eagerly():
        static = tf.TensorShape([int(size) for size in shape])
    else:
        # Shape inference folds more than `get_static_value`. The op never runs.
        static = tf.fill(shape, 0).shape
    if static.rank and static[0] in (None, *_batch_sizes()):
        return _own(drawn)
    return drawn


def draw_for_inputs(
    seed: Any, inputs: Any, noise_shape: Sequence[Any] | None = None
) -> Any:
    """`draw_seed` for random values that go with the rows of `inputs`.

    The draw is per example unless `inputs` is a weight, or `noise_shape`
    broadcasts it over the batch.
    """
    drawn = draw_seed(seed)
    if not _can_differ(seed) or _is_variable(inputs):
        return drawn
    if noise_shape is not None:
        rank = tf.convert_to_tensor(inputs).shape.rank
        if len(noise_shape) < (rank or 1):
            return drawn
        if tf.get_static_value(noise_shape[0]) == 1:
            return drawn
    return _own(drawn)
