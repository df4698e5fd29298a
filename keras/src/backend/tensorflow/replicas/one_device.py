"""Runs a loss or metric function in a replica as if there were no others."""

from __future__ import annotations

import contextlib
import functools
import threading
from typing import Any
from typing import Callable
from typing import Iterator
from typing import NamedTuple

import tensorflow as tf

from keras.src import ops
from keras.src import tree
from keras.src.backend.common import global_state
from keras.src.backend.tensorflow import internals
from keras.src.backend.tensorflow.replicas import whole_batch

_FEATURE = internals.Feature(
    "compute a scalar loss on the whole batch",
    *("UpdateContext", "default_strategy", "push_mode", "pop_mode"),
)


class Trial(NamedTuple):
    """What tracing a function for one device has shown."""

    result: Any = None  # Its `TensorSpec`; None if the trace did not end.
    terms_rank: int | None = None  # Of the terms that a `Loss` reduced.
    masked: bool = False  # Whether those had a mask.
    distributed: bool = False  # It reads the count, or calls a collective.
    open: bool = False  # It needs more of its replica than the rows.

    def gives_scalar(self) -> bool:
        return self.result is not None and self.result.shape.rank == 0


class Function:
    """A function of a batch, such as `fn(y_true, y_pred, sample_weight)`."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self.original = fn
        self._trial = Trial()
        self._is_settled = False

    def trial(self, args: Any, kwargs: Any, in_step: bool = True) -> Trial:
        """Traces the function into a graph that never runs, once.

        Only a step shows which of its tensors a scalar reads, so that and a
        failure are tried again there.
        """
        if not self._is_settled and _FEATURE.check():
            new = _trace(self.original, args, kwargs)
            if in_step and new.gives_scalar() and not new.terms_rank:
                fits = _takes_all_rows(self.original, args, kwargs)
                new = new._replace(open=new.open or not fits)
            self._trial = new._replace(open=new.open or self._trial.open)
            self._is_settled = in_step or bool(new.terms_rank)
        return self._trial

    def on_whole_batch(self, step: Any, args: Any, kwargs: Any) -> Any:
        """What one device computes. The gradient is for a share of 1/N."""

        def call(args: Any) -> Any:
            # A `tf.function` has to capture each replica's own variables.
            default = internals.default_strategy().extended
            retrace = _set(default, "_retrace_functions_for_each_device", True)
            with retrace, _alone(lambda: None), counting_in(None):
                return self.original(*args, **kwargs)

        return whole_batch.call(step, call, args) if step.split else call(args)


@contextlib.contextmanager
def counting_in(batch: Any) -> Iterator[None]:
    """Has each `Loss` tell `batch` of its terms meanwhile."""
    outer = global_state.get_global_attribute("replica_batch")
    global_state.set_global_attribute("replica_batch", batch)
    try:
        yield
    finally:
        global_state.set_global_attribute("replica_batch", outer)


class _Witness:
    def __init__(self, fn: Any) -> None:
        self._fn = fn
        self.trial = Trial()

    def add_terms(self, loss_fn: Any, values: Any, _: Any, mask: Any) -> None:
        if loss_fn is self._fn:
            rank = ops.convert_to_tensor(values).shape.rank
            self.trial = Trial(terms_rank=rank, masked=mask is not None)

    def stop(self) -> None:
        # An error leaves no trace in the cache of a `tf.function`, which would
        # hide this from the next trial.
        self.trial = Trial(distributed=True)
        raise RuntimeError("The function takes care of the replicas itself.")


def _takes_all_rows(fn: Any, args: Any, kwargs: Any) -> bool:
    """False if the replicas' tensors cannot be joined, or `fn` refuses that."""
    dense = [x for x in tree.flatten(args) if isinstance(x, tf.Tensor)]
    if any(x.dtype.is_complex for x in dense):
        return False
    shapes = [x.shape for x in dense if x.shape.rank]
    fixed = [shape for shape in shapes if shape[0] is not None]
    if len(fixed) < len(shapes):  # Stacked outputs have their rows further in.
        return all(shape.is_fully_defined() for shape in fixed)
    replicas = tf.distribute.get_strategy().num_replicas_in_sync
    return _trace(fn, args, kwargs, replicas).gives_scalar()


def _trace(fn: Any, args: Any, kwargs: Any, copies: int = 1) -> Trial:
    def enter(x: Any) -> Any:
        if copies > 1 and x.shape.rank:
            return whole_batch.concat([x] * copies)
        return tf.identity(x)

    witness = _Witness(fn)
    graph = tf.__internal__.FuncGraph("trial")
    given = whole_batch.with_attributes(tree.flatten(args))
    try:
        with graph.as_default(), _alone(witness.stop), counting_in(witness):
            symbolic = [enter(x) if tf.is_tensor(x) else x for x in given]
            result = fn(*whole_batch.pack(args, symbolic), **kwargs)
            result = tf.convert_to_tensor(result)
    except Exception:  # noqa: BLE001 - The real call raises what is an error.
        return Trial(distributed=witness.trial.distributed)
    known = set(map(id, tf.nest.flatten(given, expand_composites=True)))
    return witness.trial._replace(
        result=tf.TensorSpec(result.shape, result.dtype),
        open=any(
            tf.is_symbolic_tensor(tensor) and id(tensor) not in known
            for tensor in graph.external_captures
            if tensor.dtype != tf.resource
        ),
    )


class _OnlyReplica(tf.distribute.ReplicaContext):
    def __init__(self, index: int, notice: Callable[[], None]) -> None:
        super().__init__(internals.default_strategy(), 0)
        self._local_replica_id = index  # Which copy of a variable it reads.
        self._notice = notice

    def _merge_call(self, *args: Any) -> Any:
        self._notice()
        return super()._merge_call(*args)


_inside = threading.local()


@contextlib.contextmanager
def _alone(notice: Callable[[], None]) -> Iterator[None]:
    """Enters the default strategy, with this replica's copy of each variable.

    `notice` is called for a collective, and if the count is read from the real
    strategy, as a function can that holds it. That gives 1 too.
    """
    strategy = tf.distribute.get_strategy()
    index = getattr(tf.distribute.get_replica_context(), "_replica_id", 0)
    _inside.notice = notice
    internals.push_mode(_OnlyReplica(index, notice)._thread_context)
    watch = _set(strategy, "__class__", _watched(strategy.__class__))
    try:
        with watch, internals.UpdateContext(index):
            yield
    finally:
        internals.pop_mode()
        _inside.notice = None


@functools.lru_cache(maxsize=None)
def _watched(cls: Any) -> Any:
    def count(strategy: Any) -> int:
        notice = getattr(_inside, "notice", None)
        if notice is None or tf.distribute.has_strategy():
            return cls.num_replicas_in_sync.fget(strategy)
        notice()
        return 1

    return type(cls.__name__, (cls,), {"num_replicas_in_sync": property(count)})


@contextlib.contextmanager
def _set(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
