"""The place of a replica's rows in the batch."""

from __future__ import annotations

import functools
import weakref
from typing import Any
from typing import Callable

import tensorflow as tf

from keras.src import tree
from keras.src.backend.common import global_state
from keras.src.backend.common.symbolic_scope import in_symbolic_scope
from keras.src.backend.tensorflow import internals
from keras.src.backend.tensorflow.invariant import switch
from keras.src.backend.tensorflow.loop.part import Part
from keras.src.backend.tensorflow.replicas import context
from keras.src.backend.tensorflow.replicas import meetings
from keras.src.backend.tensorflow.replicas import seeds

# The values allowed to a row where no device would draw the whole array.
_APART = 2**36
_FEATURE = internals.Feature(
    "give a replica the random values of its rows",
    *("ReplicaThread", "ResourceVariable"),
)

_tables: Any = weakref.WeakKeyDictionary()
# Not thread-local: each replica has a thread of its own.
_in_step: list[Any] = []
# Each local replica's rows while tracing: `None` if dynamic, 0 if not a part.
_known_rows: dict[int, int | None] = {}


def _table(index: int) -> Any:
    """A local replica's table of each replica's rows, and the size of a row.

    It is a variable, since the trace of a nested function outlives a step. No
    object tracks it, so it is in no checkpoint.
    """
    strategy = tf.distribute.get_strategy()
    if strategy not in _tables:
        shape, tables = (internals.replica_count(strategy), 2), []
        for device in strategy.extended.worker_devices:
            with tf.init_scope(), tf.device(device):
                zeros = tf.zeros(shape, tf.int64)
                tables.append(internals.ResourceVariable(zeros, False))
        _tables[strategy] = tables
    return _tables[strategy][index]


def _fill_table(rows: Any, row_size: Any = 0, split: bool = True) -> None:
    replica, index = context.replica_context(), meetings.index()
    replicas = internals.replica_count(replica.strategy)
    own = tf.one_hot(replica.replica_id_in_sync_group, replicas, dtype=tf.int64)
    sizes = [tf.cast(size, tf.int64) for size in (rows, row_size)]
    table = own[:, None] * tf.stack(sizes)
    if split and context.on_workers(replica.strategy):
        table = replica.all_reduce("SUM", table)
    elif split and index:
        # Replicas take turns in order, and need only the earlier ones' rows.
        table += _table(index - 1)
    _table(index).assign(table, read_value=False)
    global_state.set_global_attribute("has_replica_table", True)
    _known_rows[index] = (None if tf.is_tensor(rows) else rows) if split else 0


def _has_table() -> bool:
    # A function that is traced for shapes serves the real step later.
    return (
        tf.distribute.get_strategy() in _in_step
        or global_state.get_global_attribute("has_replica_table", False)
        or in_symbolic_scope()
    )


def _note(data: Any, split: bool = True) -> None:
    # `counts` imports `keras.ops`, which imports this backend.
    from keras.src.backend.tensorflow.replicas import counts

    row_size = sum(
        tf.reduce_prod(tf.shape(leaf, tf.int64)[1:])
        for leaf in tree.flatten(data)
        if isinstance(leaf, tf.Tensor)
    )
    _fill_table(counts.rows(data), row_size, split)


def note_inputs(inputs: Any) -> None:
    """In a custom loop, takes the first layer's inputs for the batch."""
    if not switch.ENABLED or _has_table() or not meetings.can_meet():
        return
    if any(map(tf.is_tensor, tree.flatten(inputs))) and _FEATURE.check():
        _note(inputs)


class BatchRows(Part):
    """Has the replicas note their rows before each step of a model."""

    @classmethod
    def serves(cls, loop: Any) -> bool:
        return False  # It has no state but in the step's graph.

    @staticmethod
    def around_step(model: Any, step: Callable[[Any], Any]) -> Any:
        @functools.wraps(step)
        def wrapper(data: Any) -> Any:
            strategy = model.distribute_strategy
            alone = internals.replica_count(strategy) == 1
            if alone or context.on_tpu(strategy) or not _FEATURE.check():
                return step(data)
            strategy.run(_note, (data, context.is_split(data)))
            _in_step.append(strategy)
            try:
                return step(data)
            finally:
                _in_step.remove(strategy)

        return wrapper if switch.ENABLED else step


def _step_rows() -> int | None:
    if in_symbolic_scope() or not (
        _has_table() and internals.replica_thread(_FEATURE)
    ):
        return 0
    return _known_rows.get(meetings.index(), 0)


def has_example_rows(shape: Any) -> bool:
    # A model's `train_step` can draw outside any layer, as a GAN's does.
    return seeds.shape_is_per_example(shape, _step_rows())


def warn_of_length(length: int | None) -> None:
    """Warns if a draw that is taken to be per example cannot be."""
    rows = _step_rows()
    if length and (length == 1 if rows is None else length % (rows or 1)):
        switch.warn(
            "a draw whose first dimension is not the batch's has other values "
            "on each replica than on one device. Put the batch first, or give "
            "dropout a `noise_shape` that broadcasts over it."
        )


def first_element(shape: Any) -> Any:
    """Where this replica's part of a draw per example starts in the whole."""
    replica = context.replica_context().replica_id_in_sync_group
    sizes = tf.cast(shape, tf.int64)
    length, size = sizes[0], tf.reduce_prod(sizes)
    has_thread = internals.replica_thread(_FEATURE) is not None
    if has_thread and not _has_table() and meetings.can_meet():
        _fill_table(length)
    if not (has_thread and _has_table()):
        switch.warn(
            "a replica cannot learn the others' rows inside a `tf.function`, "
            "branch or loop of its own, and takes all to have as many. With "
            "an uneven batch, its random values are not one device's. Put "
            "`tf.function` on the model's `call`, or around `strategy.run`."
        )
        return tf.cast(replica, tf.int64) * size
    if tf.get_static_value(replica) == 0:
        return None
    rows, row_sizes = tf.unstack(_table(meetings.index()), axis=1)
    before = tf.reduce_sum(rows[:replica])
    own = tf.maximum(rows[replica], 1)
    # A draw can have several rows for an example, as after a reshape.
    fits = (length % own == 0) & (row_sizes[replica] == row_sizes[0])
    return before * tf.where(fits, size // own, tf.constant(_APART, tf.int64))
