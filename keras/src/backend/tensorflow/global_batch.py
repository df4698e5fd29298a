"""Makes the replicas' losses add up to the loss of the global batch.

Keras gives each of N replicas its own mean over N, which adds up only if all
have as many terms. Here that is multiplied by `N * local count / global count`.
For equal counts the factor is exactly 1.
"""

from __future__ import annotations

import warnings
from typing import Any
from typing import Callable
from typing import NamedTuple

import tensorflow as tf

from keras.src import ops
from keras.src import tree
from keras.src.backend.common import global_state
from keras.src.backend.tensorflow import replica_sums
from keras.src.backend.tensorflow import replica_turns
from keras.src.losses import loss as loss_module

_MEANS = ("sum_over_batch_size", "mean", "mean_with_sample_weight")

# The models that are running a step, and whether its batch is split. Not
# thread-local: each replica has a thread of its own.
_steps: list[tuple[Any, bool]] = []


def run_step(model: Any, step_function: Callable[[Any], Any], data: Any) -> Any:
    """Runs a training or test step on every replica.

    Only here are losses weighed. A custom loop scales as it sees fit.
    """
    strategy = model.distribute_strategy
    if strategy.num_replicas_in_sync == 1 or model.jit_compile:
        return strategy.run(step_function, args=(data,))

    def whole_loss(log: Any) -> Any:
        parts = strategy.experimental_local_results(log)
        if not all(hasattr(part, "_keras_loss_share") for part in parts):
            return log
        # Logs are averaged next.
        return tf.add_n(parts) * (strategy.num_replicas_in_sync // len(parts))

    entry = model, replica_sums.is_split(data)
    _steps.append(entry)
    try:
        logs = strategy.run(step_function, args=(data,))
    finally:
        _steps.remove(entry)
    return tree.map_structure(whole_loss, logs)


def compute_loss(compute: Callable[..., Any], *args: Any) -> Any:
    """Returns `compute(*args)`; within a step, this replica's share of it."""
    if not _steps:
        return compute(*args)
    batch = None
    for model, split in _steps if replica_turns.can_meet() else ():
        if model.distribute_strategy is tf.distribute.get_strategy():
            batch = ReplicaBatch(model, args[:3], split)
    outer = current()
    global_state.set_global_attribute("replica_batch", batch)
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
        metric.update_state(loss, sample_weight=sample_weight)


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
    weight: Any = None
    metric: Any = None
    static_rows: int | None = None


class ReplicaBatch:
    """One replica's part of a batch, during one `compute_loss`.

    Args:
        model: The model whose step this is.
        data: The arguments of `compute_loss`, to count rows in.
        split: False if every replica has the whole batch.
    """

    def __init__(self, model: Any, data: Any, split: bool) -> None:
        self.global_rows: Any = None
        self.scaled_by_hand = False
        self._model = model
        self._data = data
        self._split = split
        self._replicas = tf.distribute.get_strategy().num_replicas_in_sync
        self._terms: dict[int, _Terms] = {}
        self._outputs: list[_Output] = []
        self._counts: list[Any] = []
        self._row_factor: Any = None if split else 1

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
        reduced = loss_fn.reduction not in (None, "none")
        if terms and (terms.values if reduced else value).shape.rank == 0:
            terms = None
        if terms and reduced and value.shape == (0,):
            value = tf.reduce_sum(value)  # `reduce_values` passed it through.
        return _Output(value, loss_fn.reduction, terms)

    def _unweighed(self, output: _Output) -> Any:
        value = output.value
        if output.terms and output.reduction not in _MEANS:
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
        totals = dict(zip(counts, self._add_up(list(counts.values()))))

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

    def _add_up(self, counts: list[Any]) -> list[Any]:
        def merge(strategy: Any, batch: Any) -> list[Any]:
            local = [
                replica._counts
                for replica in strategy.experimental_local_results(batch)
            ]
            # Another worker's counts may be dynamic when these are not.
            if not replica_sums.on_workers(strategy) and not any(
                map(tf.is_tensor, tree.flatten(local))
            ):
                return [sum(column) for column in zip(*local)]
            vectors = [tf.convert_to_tensor(row, tf.float64) for row in local]
            (totals,) = replica_sums.sum_over_replicas(strategy, [vectors])
            return tf.unstack(totals, len(counts))

        self._counts = counts
        return replica_turns.meet(self._model, merge, self)


# A count is a Python number where shapes are static, so that it adds no ops,
# and a float64 scalar otherwise.


def _rows(data: Any) -> Any:
    for leaf in tree.flatten(data):
        if tf.is_tensor(leaf) and leaf.shape.rank != 0:
            if leaf.shape.rank and leaf.shape[0] is not None:
                return leaf.shape[0]
            return tf.cast(tf.shape(leaf)[0], tf.float64)
    return 1


def _count(terms: _Terms, reduction: str) -> Any:
    values, weights, mask = terms
    if reduction != "mean_with_sample_weight":
        weights = None
    weights = loss_module.apply_mask(weights, mask, "float64", "sum")
    if weights is not None:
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
    # The mean of an empty replica is NaN.
    return tf.math.multiply_no_nan(value, ops.cast(factor, value.dtype))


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
