"""Makes the replicas' losses add up to the loss of the global batch.

Keras gives each of N replicas its own mean over N, which adds up only if all
have as many terms. Here that is multiplied by `N * local count / global count`.
For equal counts the factor is exactly 1.
"""

from __future__ import annotations

import collections
import threading
import warnings
import weakref
from typing import Any
from typing import Callable
from typing import NamedTuple

import tensorflow as tf
from tensorflow.python.autograph.core import ag_ctx

from keras.src import ops
from keras.src import tree
from keras.src.backend.common import global_state
from keras.src.backend.tensorflow import replica_limits
from keras.src.backend.tensorflow import replica_sums
from keras.src.backend.tensorflow import replica_turns
from keras.src.losses import loss as loss_module

_MEANS = ("sum_over_batch_size", "mean", "mean_with_sample_weight")
_SELECTING_OPS = ("Where", "DynamicPartition", "Unique")


class _Step:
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
        self.split = replica_sums.is_split(data)
        self.has_all_rows = self.split and not replica_sums.on_workers(strategy)
        self.rows: list[Any] = []
        self._meetings: dict[int, bool] = {}
        self._calls: Any = collections.Counter()
        self._assumed: Any = collections.defaultdict(list)
        if self.split:
            parts = strategy.experimental_local_results(data)
            for device, part in zip(strategy.extended.worker_devices, parts):
                with tf.device(device):
                    self.rows.append(_rows(part))

    def own_rows(self) -> Any:
        return self.rows[replica_turns.index()]

    def row_factor(self) -> Any:
        return _factor(self.own_rows(), sum(self.rows), len(self.rows))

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
            self._check(pairs, total, replica_limits.MISJUDGED)

    def assume_even_rows(self) -> None:
        # A nested function's trace also serves later steps, and stays silent.
        _assume_even_rows.setdefault(self.model, set()).add(self.training)

    def check_rows(self) -> None:
        """Warns, after the step, if rows that had to be even were not."""
        if self.rows and self.training in _assume_even_rows.get(self.model, ()):
            (total,) = _totals(self.strategy, [[rows] for rows in self.rows])
            even = [(rows, 1) for rows in self.rows]
            self._check(even, total, replica_limits.NESTED)

    def _check(self, pairs: list[Any], total: Any, message: str) -> None:
        wrong: Any = False
        for count, factor in pairs:
            exact = self.strategy.num_replicas_in_sync * count
            wrong |= abs(exact - factor * total) > 1e-9 * total
        replica_limits.warn(self.model, message, wrong)


# Not thread-local: each replica has a thread of its own.
_steps: list[_Step] = []
_assume_even_rows: Any = weakref.WeakKeyDictionary()


def _running_step() -> _Step | None:
    strategy = _steps and tf.distribute.get_strategy()
    return next((s for s in _steps[::-1] if s.strategy is strategy), None)


def _current_step() -> _Step | None:
    return _running_step() if _steps and replica_turns.can_meet() else None


def run_step(model: Any, step_function: Callable[[Any], Any], data: Any) -> Any:
    """Runs a training or test step on every replica.

    Only here are losses weighed. A custom loop scales as it sees fit.
    """
    strategy = model.distribute_strategy
    if strategy.num_replicas_in_sync == 1 or replica_sums.on_tpu(strategy):
        return strategy.run(step_function, args=(data,))
    training = step_function == model.train_step
    if training and any(
        getattr(weight, "overwrite_with_gradient", False)
        for weight in model.trainable_weights
    ):
        replica_limits.warn(model, replica_limits.OVERWRITTEN)
    if model.jit_compile:
        replica_limits.warn(model, replica_limits.JIT)
        return strategy.run(step_function, args=(data,))

    def whole_loss(log: Any) -> Any:
        parts = strategy.experimental_local_results(log)
        if not all(hasattr(part, "_keras_loss_share") for part in parts):
            return log
        # Logs are averaged next.
        return tf.add_n(parts) * (strategy.num_replicas_in_sync // len(parts))

    entry = _Step(model, data, training)
    _steps.append(entry)
    try:
        logs = strategy.run(_inlined(step_function), args=(data,))
    finally:
        _steps.remove(entry)
    entry.check_rows()
    return tree.map_structure(whole_loss, logs)


def _inlined(fn: Any) -> Any:
    """The body of a step that is a `tf.function`, if one is being traced.

    `strategy.run` would trace that body into a function of its own, whose cache
    outlives the `_Step` that it refers to.
    """
    compiled = isinstance(fn, tf.__internal__.function.Function)
    if not compiled or fn._jit_compile or tf.executing_eagerly():
        return fn
    status = ag_ctx.Status.ENABLED if fn._autograph else ag_ctx.Status.DISABLED
    return tf.__internal__.autograph.tf_convert(
        fn.python_function, ag_ctx.ControlStatusCtx(status)
    )


def compute_loss(compute: Callable[..., Any], *args: Any) -> Any:
    """Returns `compute(*args)`; within a step, this replica's share of it."""
    step = _running_step()
    if step is None:
        return compute(*args)
    batch = ReplicaBatch(step, args[:3]) if replica_turns.can_meet() else None
    outer = current()
    global_state.set_global_attribute("replica_batch", batch or _Nested(step))
    try:
        loss = compute(*args)
    finally:
        global_state.set_global_attribute("replica_batch", outer)
    # This lasts as long as the replica's thread, which is one step.
    global_state.set_global_attribute("last_replica_batch", batch)
    if batch and not batch.scaled_by_hand and loss.shape.rank == 0:
        loss._keras_loss_share = batch
    return loss


def current() -> ReplicaBatch | None:
    """The batch of the innermost `compute_loss`."""
    return global_state.get_global_attribute("replica_batch")


def track_loss(metric: Any, loss: Any, sample_weight: Any) -> None:
    """Logs N times this replica's loss, which has `sample_weight` rows."""
    batch = global_state.get_global_attribute("last_replica_batch")
    if batch is not None and batch.global_rows is not None:
        batch.track(metric, loss, batch.global_rows)
    else:
        if _running_step():
            loss = _unless_empty(loss, sample_weight)
        metric.update_state(loss, sample_weight=sample_weight)


def weigh_metric(fn: Any, value: Any, weight: Any) -> tuple[Any, Any]:
    """Weighs what `fn` gave for a replica's rows, if that is a single number.

    One device counts it once for each batch, so the replicas divide that count
    by their rows.
    """
    step = _current_step()
    if not (step and step.split and weight is None):
        return value, weight
    if not isinstance(value, tf.Tensor):
        return value, weight
    is_loss = isinstance(fn, loss_module.Loss)
    if is_loss and getattr(fn, "reduction", None) == "sum":
        return tf.reduce_sum(value) * step.strategy.num_replicas_in_sync, None
    if value.shape.rank != 0:
        return value, weight
    if getattr(fn, "_fn_kwargs", {}).get("ignore_class") is not None:
        replica_limits.warn(step.model, replica_limits.IGNORED_CLASS)
    batch = global_state.get_global_attribute("last_replica_batch")
    if step.has_all_rows:
        weight = step.row_factor()
    elif batch is not None and batch.global_rows is not None:
        weight = batch._row_factor
    else:
        weight = step.own_rows() > 0
    weight = tf.cast(weight, tf.float32)
    # The mean of an empty replica is NaN.
    value = tf.where(tf.equal(weight, 0), tf.zeros_like(value), value)
    return value, weight


class _Terms(NamedTuple):
    """What a `Loss` reduces."""

    values: Any
    sample_weight: Any
    mask: Any


class _Output(NamedTuple):
    """One of the losses of `compile`."""

    value: Any
    reduction: str | None
    terms: _Terms | None  # None for a scalar, which is taken as it is.
    customized: bool = False  # Whether the user's code handles the value.
    weight: Any = None
    metric: Any = None
    static_rows: int | None = None


class _Nested:
    """Stands for a `ReplicaBatch` in a replica's own function or branch.

    Such a trace can serve other callers too, so its numbers stay as they are.
    """

    def __init__(self, step: _Step) -> None:
        self._step = step
        self._terms: dict[int, _Terms] = {}
        self._scaled_by_hand = False

    def add_terms(
        self, loss_fn: Any, values: Any, sample_weight: Any, mask: Any
    ) -> None:
        values = ops.convert_to_tensor(values)
        if values.shape.rank != 0:
            self._terms[id(loss_fn)] = _Terms(values, sample_weight, mask)

    def add_output(
        self, loss_fn: Any, value: Any, weight: Any, metric: Any, y_pred: Any
    ) -> None:
        if metric:
            metric.update_state(
                loss_module.unscale_loss_for_distribution(value),
                sample_weight=tree.flatten(y_pred)[0].shape[0],
            )

    def share(self, compile_loss: Any, total: Any) -> Any:
        loss_fns = [flat.loss for flat in compile_loss._flat_losses]
        counted = [fn for fn in loss_fns if id(fn) in self._terms]
        if len(counted) < len(loss_fns):
            _warn_of_scalar(compile_loss)
        self._scaled_by_hand = not counted
        for fn in counted:
            if fn.reduction in _MEANS and self._step.split:
                self._step.assume_even_rows()
                if _is_weighted(self._terms[id(fn)], fn.reduction):
                    replica_limits.warn(self._step.model, replica_limits.NESTED)
        return total

    def share_additional(self, loss: Any, scaled: Any) -> Any:
        # Unlike these, a weight regularizer's loss does not depend on rows.
        layers = self._step.model._flatten_layers()
        if not self._scaled_by_hand and any(layer._losses for layer in layers):
            self._step.assume_even_rows()
        return scaled


class ReplicaBatch:
    """One replica's part of a batch, during one `compute_loss`.

    Args:
        step: The step that is running.
        data: The arguments of `compute_loss`, to count rows in.
    """

    def __init__(self, step: _Step, data: Any) -> None:
        self.global_rows: Any = None
        self.scaled_by_hand = False
        self._step = step
        self._model = step.model
        self._data = data
        self._split = step.split
        self._replicas = tf.distribute.get_strategy().num_replicas_in_sync
        self._terms: dict[int, _Terms] = {}
        self._outputs: list[_Output] = []
        self._counts: list[Any] = []
        self._row_factor: Any = None if step.split else 1

    def add_terms(
        self, loss_fn: Any, values: Any, sample_weight: Any, mask: Any
    ) -> None:
        """Notes what a `Loss` is about to reduce."""
        if replica_turns.can_meet():
            values = ops.convert_to_tensor(values)
            self._terms[id(loss_fn)] = _Terms(values, sample_weight, mask)

    def add_output(
        self, loss_fn: Any, value: Any, weight: Any, metric: Any, y_pred: Any
    ) -> None:
        """Keeps one of several losses for `share`, which also logs it."""
        rows = tree.flatten(y_pred)[0].shape[0] if metric else None
        output = self._output(loss_fn, value)
        self._outputs.append(
            output._replace(weight=weight, metric=metric, static_rows=rows)
        )

    def share(self, compile_loss: Any, total: Any) -> Any:
        """Turns the result of `CompileLoss` into this replica's share."""
        if total is None:
            return None
        outputs = self._outputs or [
            self._output(compile_loss._flat_losses[0].loss, total)
        ]
        if any(output.terms is None for output in outputs):
            _warn_of_scalar(compile_loss)
        if all(output.terms is None for output in outputs):
            self.scaled_by_hand = True  # So may the additional losses be.
            self._row_factor = 1
        if self._row_factor is None:
            values = self._weigh(outputs)
        else:
            values = [self._unweighed(output) for output in outputs]
        weighted = [
            value
            if output.weight is None
            else ops.multiply(value, output.weight)
            for output, value in zip(outputs, values)
        ]
        return sum(weighted[1:], weighted[0])

    def share_additional(self, loss: Any, scaled: Any) -> Any:
        """The share of an additional `loss`, given `scaled`, its sum over N.

        It is taken for a mean over rows. That is also right for a loss that is
        the same on all replicas, such as a weight regularizer's. A sum over
        rows has to be marked as one.
        """
        if self._split and getattr(loss, "_keras_is_sum", False):
            return _times(scaled, self._replicas)
        if self._row_factor is None:
            self._weigh([])
        if self.scaled_by_hand:
            return _unless_empty(scaled, _rows(self._data))
        return _times(scaled, self._row_factor)

    def track(self, metric: Any, loss: Any, weight: Any) -> None:
        """Adds N times a share to a `Mean`, with the whole batch's `weight`."""
        if loss.shape.rank:  # Not reduced. One device logs its mean.
            mean = tf.reduce_mean(loss) / self._replicas
            loss = _times(mean, self._row_factor)
        weight = ops.cast(weight / self._replicas, metric.dtype)
        metric.update_state(loss, sample_weight=weight)

    def for_log(self, metric: Any, share: Any, weight: Any) -> tuple[Any, Any]:
        """Corrects a custom step that hands its share to the loss tracker."""
        if metric is not self._model._loss_tracker:
            return share, weight
        if weight is not None and self.global_rows is not None:
            weight = ops.cast(self.global_rows / self._replicas, metric.dtype)
        return share * self._replicas, weight

    def _output(self, loss_fn: Any, value: Any) -> _Output:
        terms = self._terms.pop(id(loss_fn), None)
        if terms is None:  # It has a `__call__` of its own.
            return _Output(_unless_empty(value, _rows(self._data)), None, None)
        reduced = loss_fn.reduction not in (None, "none")
        if (terms.values if reduced else value).shape.rank == 0:
            terms, value = None, _unless_empty(value, _rows(self._data))
        if terms and reduced and value.shape == (0,):
            value = tf.reduce_sum(value)  # `reduce_values` passed it through.
        customized = type(loss_fn).__call__ is not loss_module.Loss.__call__
        customized |= replica_turns.overrides(
            self._model, "train_step", "test_step", "compute_loss"
        )
        return _Output(value, loss_fn.reduction, terms, customized)

    def _unweighed(self, output: _Output) -> Any:
        value = output.value
        is_sum = output.terms and output.reduction not in _MEANS
        if is_sum and not output.customized:  # Or it may be averaged by hand.
            value = value / self._replicas  # They all sum the same rows.
        if output.metric:
            output.metric.update_state(
                value * self._replicas, sample_weight=output.static_rows
            )
        return value

    def _weigh(self, outputs: list[_Output]) -> list[Any]:
        """Compares this replica's counts with the others', all at once."""
        counts = {("rows", 0): _rows(self._data)}
        for i, output in enumerate(outputs):
            if output.terms and output.reduction in _MEANS:
                counts["terms", i] = _count(output.terms, output.reduction)
            if output.metric:
                counts["static", i] = output.static_rows or 0
                counts["dynamic", i] = int(output.static_rows is None)
        if self._step.agree(self._should_meet(outputs)):
            totals = dict(zip(counts, self._add_up(list(counts.values()))))
        else:
            totals = {}
            rows = self._step.own_rows()
            for key, count in counts.items():
                if key[0] == "dynamic":
                    totals[key] = count
                    continue
                if tf.is_tensor(rows) and not tf.is_tensor(count):
                    totals[key] = count * self._replicas  # Whatever the rows.
                else:
                    counts[key], totals[key] = rows, sum(self._step.rows)
                if key[0] == "terms":
                    assumed = _factor(counts[key], totals[key], self._replicas)
                    self._step.assume(key, count, assumed)

        def factor(key: tuple[str, int]) -> Any:
            return _factor(counts[key], totals[key], self._replicas)

        self.global_rows = totals["rows", 0]
        self._row_factor = factor(("rows", 0))
        values = []
        for i, output in enumerate(outputs):
            value = output.value
            if ("terms", i) in counts:
                value = _times(value, factor(("terms", i)))
            if output.metric:
                # One device weighs a batch by its rows if they are static.
                weight = _where(
                    totals["dynamic", i] > 0, 1, totals["static", i]
                )
                self.track(output.metric, value * self._replicas, weight)
            values.append(value)
        return values

    def _should_meet(self, outputs: list[_Output]) -> bool:
        """False to take the counts as proportional to the rows of the step.

        While a replica waits, the others overwrite its Python state. So where
        the user's code could read that, they meet only if they have to.
        """
        if not self._step.has_all_rows:
            return True
        if not replica_turns.can_be_noticed(self._model, self._step.training):
            return True
        counted = [_first_batched(self._data)]
        for output in outputs:
            if output.terms and output.reduction in _MEANS:
                if _is_weighted(output.terms, output.reduction):
                    return True
                counted.append(output.terms.values)
        rows = self._step.own_rows()
        return any(_is_selection(tensor, rows) for tensor in counted)

    def _add_up(self, counts: list[Any]) -> list[Any]:
        def merge(strategy: Any, batch: Any) -> list[Any]:
            local = strategy.experimental_local_results(batch)
            return _totals(strategy, [replica._counts for replica in local])

        self._counts = counts
        return replica_turns.meet(self._model, merge, self)


# A count is a Python number where shapes are static, so that it adds no ops,
# and a float64 scalar otherwise.


def _totals(strategy: Any, local: list[list[Any]]) -> list[Any]:
    """Adds up lists of counts, one for each replica of this process."""
    # Another worker's counts may be dynamic when these are not.
    if not replica_sums.on_workers(strategy) and not any(
        map(tf.is_tensor, tree.flatten(local))
    ):
        return [sum(column) for column in zip(*local)]
    vectors = [tf.convert_to_tensor(row, tf.float64) for row in local]
    (totals,) = replica_sums.sum_over_replicas(strategy, [vectors])
    return tf.unstack(totals, len(local[0]))


def _first_batched(data: Any) -> Any:
    kinds = tf.Tensor, tf.RaggedTensor, tf.SparseTensor
    for leaf in tree.flatten(data):
        if isinstance(leaf, kinds) and leaf.shape.rank != 0:
            return leaf
    return None


def _rows(data: Any) -> Any:
    leaf = _first_batched(data)
    if leaf is None:
        return 1
    if leaf.shape.rank and leaf.shape[0] is not None:
        return leaf.shape[0]
    return tf.cast(tf.shape(leaf)[0], tf.float64)


def _is_selection(tensor: Any, rows: Any) -> bool:
    """Whether a tensor's length seems to depend on the values in a batch."""
    if not isinstance(tensor, tf.Tensor):
        return False
    if tensor.shape.rank and tensor.shape[0] is not None:
        return not tf.is_tensor(rows) and tensor.shape[0] % max(rows, 1) != 0
    pending, seen = [tensor.op], {tensor.op}
    while pending:
        op = pending.pop()
        if op.type in _SELECTING_OPS:
            return True
        sources = {x.op for x in op.inputs if not x.shape.is_fully_defined()}
        pending.extend(sources - seen)
        seen |= sources
    return False


def _is_weighted(terms: _Terms, reduction: str) -> bool:
    """Whether the terms count for different amounts in a mean."""
    return terms.mask is not None or (
        terms.sample_weight is not None
        and reduction == "mean_with_sample_weight"
    )


def _count(terms: _Terms, reduction: str) -> Any:
    values, weights, mask = terms
    if _is_weighted(terms, reduction):
        if reduction != "mean_with_sample_weight":
            weights = None
        weights = loss_module.apply_mask(weights, mask, "float64", "sum")
        return tf.stop_gradient(tf.reduce_sum(ops.cast(weights, "float64")))
    if values.shape.is_fully_defined():
        return values.shape.num_elements()
    return tf.cast(tf.size(values, out_type=tf.int64), tf.float64)


def _factor(count: Any, total: Any, replicas: int) -> Any:
    if tf.is_tensor(total):
        return _where(tf.equal(total, 0), 1, replicas * count / total)
    return replicas * count / total if total else 1


def _where(condition: Any, constant: int, other: Any) -> Any:
    if tf.is_tensor(condition):
        return tf.where(condition, tf.constant(constant, tf.float64), other)
    return constant if condition else other


def _times(value: Any, factor: Any) -> Any:
    if not tf.is_tensor(factor) and factor == 1:
        return value
    # The mean of an empty replica is NaN. A GPU lacks this op for bfloat16.
    dtype = tf.float32 if value.dtype == tf.bfloat16 else value.dtype
    factor = ops.cast(factor, dtype)
    product = tf.math.multiply_no_nan(tf.cast(value, dtype), factor)
    return tf.cast(product, value.dtype)


def _unless_empty(value: Any, rows: Any) -> Any:
    """Zero for the NaN that is a mean of no rows. Any other value counts."""
    if tf.get_static_value(rows) or not isinstance(value, tf.Tensor):
        return value
    undefined = tf.equal(rows, 0) & tf.math.is_nan(value)
    return tf.where(undefined, tf.zeros_like(value), value)


def _warn_of_scalar(compile_loss: Any) -> None:
    if not getattr(compile_loss, "_warned_of_scalar", False):
        compile_loss._warned_of_scalar = True
        warnings.warn(
            "A loss passed to `compile()` returns a scalar. With several "
            "replicas, a scalar is summed over the replicas as it is, so a "
            "plain mean gives N times the gradient of one device. Return one "
            "value per example instead, and Keras will average over the global "
            "batch. If you already scale it, as `tf.nn.compute_average_loss` "
            "does, there is nothing to change.",
            stacklevel=2,
        )
