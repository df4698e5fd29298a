"""Runs a step on every replica, and holds what they share meanwhile."""

from __future__ import annotations

import collections
import contextlib
import threading
import weakref
from typing import Any
from typing import Callable

import tensorflow as tf

from keras.src.backend.tensorflow import internals
from keras.src.backend.tensorflow.replicas import context
from keras.src.backend.tensorflow.replicas import counts
from keras.src.backend.tensorflow.replicas import limits
from keras.src.backend.tensorflow.replicas import meetings

_INLINING = internals.Feature(
    "weigh the loss of a step that is a `tf.function`",
    *("AutoGraphContext", "AutoGraphStatus"),
)


class Step:
    """What the replicas of a process share during one step.

    Attributes:
        split: False if every replica has the whole batch.
        rows: The rows of a split batch on each replica of this process.
        has_all_rows: Whether those are all the replicas.
    """

    def __init__(self, model: Any, data: Any, training: bool) -> None:
        self.model = model
        self.training = training
        self.strategy = strategy = model.distribute_strategy
        self.split = context.is_split(data)
        self.has_all_rows = self.split and not context.on_workers(strategy)
        self.rows: list[Any] = []
        self._meetings: dict[int, bool] = {}
        self._calls: Any = collections.Counter()
        self._assumed: Any = collections.defaultdict(list)
        if self.split:
            parts = strategy.experimental_local_results(data)
            for device, part in zip(strategy.extended.worker_devices, parts):
                with tf.device(device):
                    self.rows.append(counts.rows(part))

    def own_rows(self) -> Any:
        return self.rows[meetings.index()]

    def row_factor(self) -> Any:
        return counts.factor(self.own_rows(), sum(self.rows), len(self.rows))

    def agree(self, meet: bool) -> bool:
        """Whether to meet, as the first replica to get this far has chosen."""
        thread = threading.current_thread()
        self._calls[thread] += 1
        return self._meetings.setdefault(self._calls[thread], meet)

    def assume(self, key: Any, count: Any, factor: Any) -> None:
        """Notes a factor that a replica took without the others' counts.

        The last replica to do so sees them all, and checks.
        """
        pairs = self._assumed[self._calls[threading.current_thread()], key]
        pairs.append((count, factor))
        if len(pairs) == len(self.rows):
            total = sum(count for count, _ in pairs)
            self._check(pairs, total, limits.MISJUDGED)

    def assume_even_rows(self) -> None:
        # A nested function's trace also serves later steps, and stays silent.
        if not counts.UNEVEN:
            _assume_even_rows.setdefault(self.model, set()).add(self.training)

    def check_rows(self) -> None:
        """Warns, after the step, if rows that had to be even were not."""
        if self.rows and self.training in _assume_even_rows.get(self.model, ()):
            (total,) = counts.totals(
                self.strategy, [[rows] for rows in self.rows]
            )
            even = [(rows, 1) for rows in self.rows]
            self._check(even, total, limits.NESTED)

    def _check(self, pairs: list[Any], total: Any, message: str) -> None:
        wrong: Any = False
        for count, factor in pairs:
            exact = self.strategy.num_replicas_in_sync * count
            wrong |= abs(exact - factor * total) > 1e-9 * total
        limits.warn(self.model, message, wrong)


# Not thread-local: each replica has a thread of its own.
_steps: list[Step] = []
_assume_even_rows: Any = weakref.WeakKeyDictionary()


def running() -> Step | None:
    strategy = _steps and tf.distribute.get_strategy()
    return next((s for s in _steps[::-1] if s.strategy is strategy), None)


def current() -> Step | None:
    return running() if _steps and meetings.can_meet() else None


def run_step(model: Any, step_function: Callable[[Any], Any], data: Any) -> Any:
    """Runs a training or test step on every replica.

    Only here are losses weighed. A custom loop scales as it sees fit.
    """
    strategy = model.distribute_strategy
    if not context.can_weigh(strategy):
        return strategy.run(step_function, args=(data,))
    training = step_function == model.train_step
    if training and any(
        getattr(weight, "overwrite_with_gradient", False)
        for weight in model.trainable_weights
    ):
        limits.warn(model, limits.OVERWRITTEN)
    if model.jit_compile:
        limits.warn(model, limits.JIT)
        return strategy.run(step_function, args=(data,))

    entry = Step(model, data, training)
    _steps.append(entry)
    try:
        with _creating_variables(model):
            logs = strategy.run(_inlined(step_function), args=(data,))
    finally:
        _steps.remove(entry)
    entry.check_rows()
    return logs


def _creating_variables(model: Any) -> Any:
    """Lets a model without `call` build in its first step.

    A trace that initializes mirrored variables itself cannot run collectives.
    """

    def outside_trace(create: Any, **kwargs: Any) -> Any:
        if not callable(kwargs.get("initial_value")):
            return create(**kwargs)
        with tf.init_scope():
            return create(**kwargs)

    if context.overrides(model, "call"):
        return contextlib.nullcontext()
    return tf.variable_creator_scope(outside_trace)


def _inlined(fn: Any) -> Any:
    """The body of a step that is a `tf.function`, if one is being traced.

    `strategy.run` would trace that body into a function of its own, whose cache
    outlives the `Step` that it refers to.
    """
    compiled = isinstance(fn, tf.__internal__.function.Function)
    if not compiled or fn._jit_compile or tf.executing_eagerly():
        return fn
    if not _INLINING.check():
        return fn
    status = internals.AutoGraphStatus
    scope = internals.AutoGraphContext(
        status.ENABLED if fn._autograph else status.DISABLED
    )
    return tf.__internal__.autograph.tf_convert(
        fn.python_function, scope, user_requested=True
    )
