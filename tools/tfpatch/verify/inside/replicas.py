"""Where the running code is: in a step or not, and at which rows of the global batch."""

import functools
import threading
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops import structured_function

from tfpatch.verify import places
from tfpatch.verify.inside.devices import strategy
from tfpatch.verify.inside.state import PLAN
from tfpatch.verify.wrapping import wrap


class _Thread(threading.local):
    aside = 0  # It makes a weight, or traces an input pipeline.


_thread = _Thread()
_runs: list[str] = []  # The script's line at each. Not per thread, since each replica has one.


class Local:
    """A variable of each replica's own. It works in any graph, and under XLA."""

    def __init__(self, zeros: Any) -> None:
        with strategy().scope():
            on_read = tf.VariableSynchronization.ON_READ
            self._variable = tf.Variable(zeros, trainable=False, synchronization=on_read)
        self.parts = strategy().experimental_local_results(self._variable)

    @property
    def handle(self) -> Any:
        on_replica = tf.distribute.has_strategy() and tf.distribute.get_replica_context()
        return (self._variable if on_replica else self.parts[0]).handle

    def read(self) -> Any:
        return tf.raw_ops.ReadVariableOp(resource=self.handle, dtype=self._variable.dtype)

    def assign_all(self, value: Any) -> None:
        for part in self.parts:
            part.assign(value)


def in_run() -> bool:
    return bool(_runs)


def line() -> str:
    """The script's line within the step. A replica's thread does not see the lines around it."""
    return "" if (found := places.caller()) in _runs else found


def in_training() -> bool:
    """Whether this may be a part of a step."""
    if _thread.aside:
        return False
    if not PLAN.loop:
        return in_run()
    return threading.current_thread() is threading.main_thread() or tf.distribute.has_strategy()


def asides() -> int:
    return _thread.aside


def aside(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    _thread.aside += 1
    try:
        return original(*args, **kwargs)
    finally:
        _thread.aside -= 1


def _note(place: Local, is_split: bool, tensor: Any) -> None:
    rows, replica = tf.shape(tensor, tf.int64)[:1], tf.distribute.get_replica_context()
    each = replica.all_gather(rows, 0) if is_split else rows
    before = tf.reduce_sum(each[: replica.replica_id_in_sync_group if is_split else 0])
    value = tf.stack([before, rows[0], tf.reduce_sum(each)])
    tf.raw_ops.AssignVariableOp(resource=place.handle, value=value)


def _run(place: Local, run: Any, /, fn: Any, args: Any = (), kwargs: Any = None, **k: Any) -> Any:
    for leaf in tf.nest.flatten([args, kwargs]) if not _runs else []:
        is_split = isinstance(leaf, tf.distribute.DistributedValues)
        tensor = strategy().experimental_local_results(leaf)[0] if is_split else leaf
        if isinstance(tensor, tf.Tensor) and tensor.shape.rank:
            note = functools.partial(_note, place, is_split)
            run(tf.autograph.experimental.do_not_convert(note), (leaf,))
            break
    _runs.append(places.caller())
    try:
        return run(fn, args, kwargs, **k)
    finally:
        _runs.pop()


@functools.cache
def place() -> Local:
    """The rows before this replica's, its own, and the whole batch's. Starts to follow them."""
    made = Local(tf.zeros([3], tf.int64))
    wrap(strategy(), "run", functools.partial(_run, made))
    return made


@functools.cache
def follow_pipelines() -> None:
    wrap(structured_function.StructuredFunctionWrapper, "__init__", aside)
