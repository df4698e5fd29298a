"""Makes the replicas' losses add up to the loss of the global batch.

Keras gives each of N replicas its own mean over N, which adds up only if all
have as many terms. Here that is multiplied by `N * local count / global count`.
For equal counts the factor is exactly 1. A loss that gives a scalar has no
terms to count, so it is computed on the whole batch, and each takes 1/N.
"""

from __future__ import annotations

from typing import Any
from typing import Callable
from typing import NamedTuple

import tensorflow as tf

from keras.src import ops
from keras.src import tree
from keras.src.backend.common import global_state
from keras.src.backend.common.symbolic_scope import in_symbolic_scope
from keras.src.backend.tensorflow.replicas import context
from keras.src.backend.tensorflow.replicas import counts
from keras.src.backend.tensorflow.replicas import limits
from keras.src.backend.tensorflow.replicas import meetings
from keras.src.backend.tensorflow.replicas import one_device
from keras.src.backend.tensorflow.replicas import steps
from keras.src.losses import loss as loss_module


def compute_loss(model: Any, compute: Callable[..., Any], *args: Any) -> Any:
    """Returns `compute(*args)`; within a step, this replica's share of it."""
    if model._compile_loss and context.can_weigh(model.distribute_strategy):
        model._compile_loss.wrap_loss = _CompiledLoss
    step = steps.running()
    if step is None:
        return compute(*args)
    batch = ReplicaBatch(step, args[:3]) if meetings.can_meet() else None
    with one_device.counting_in(batch or _Nested(step)):
        loss = compute(*args)
    # This lasts as long as the replica's thread, which is one step.
    global_state.set_global_attribute("last_replica_batch", batch)
    if batch and not batch.scaled_by_hand and loss.shape.rank == 0:
        loss._keras_loss_share = batch
    return loss


def current() -> ReplicaBatch | None:
    """The batch of the innermost `compute_loss`."""
    return global_state.get_global_attribute("replica_batch")


def last() -> ReplicaBatch | None:
    """The batch of this replica's last `compute_loss`, if it was weighed."""
    batch = global_state.get_global_attribute("last_replica_batch")
    return None if batch is None or batch.global_rows is None else batch


def track_loss(metric: Any, loss: Any, sample_weight: Any) -> None:
    """Logs N times this replica's loss, which has `sample_weight` rows."""
    if batch := last():
        batch.track(metric, loss, batch.global_rows)
    else:
        if steps.running():
            loss = counts.unless_empty(loss, sample_weight)
            if counts.UNEVEN:
                sample_weight = counts.UNEVEN.weight_of_share(sample_weight)
        metric.update_state(loss, sample_weight=sample_weight)


class _CompiledLoss(one_device.Function):
    """One of the losses of `compile`, in a model that has several replicas."""

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "original"), name)

    def __call__(self, *args: Any) -> Any:
        if batch := current():
            return batch.call(self, args)
        # While Keras builds the loss, it needs only the shape of the result.
        builds = in_symbolic_scope() and context.in_scope()
        if builds and (spec := self.trial(args, {}, in_step=False).result):
            return tf.compat.v1.placeholder(spec.dtype, spec.shape)
        return self.original(*args)


class _Output(NamedTuple):
    """What one of the losses of `compile` gave."""

    value: Any
    reduction: str | None
    terms: counts.Terms | None  # None for a scalar, which is a share already.
    by_hand: bool = False  # Whether the user's code has made it one.
    customized: bool = False  # Whether the user's code handles the value.
    weight: Any = None
    metric: Any = None
    static_rows: int | None = None


class _Nested:
    """Stands for a `ReplicaBatch` in a replica's own function or branch.

    Such a trace can serve other callers too, so it holds no count. Each `Loss`
    weighs itself there by its rows, if TensorFlow tells them.
    """

    def __init__(self, step: steps.Step) -> None:
        self._step = step
        self._terms: dict[int, counts.Terms] = {}
        self._scaled_by_hand = False

    def call(self, loss: _CompiledLoss, args: Any) -> Any:
        trial = loss.trial(args, {})
        scalar = trial.gives_scalar() and not trial.terms_rank
        limits.warn(self._step.model, limits.NOT_GATHERED, scalar)
        return loss.original(*args)

    def add_terms(
        self, loss_fn: Any, values: Any, sample_weight: Any, mask: Any
    ) -> None:
        values = ops.convert_to_tensor(values)
        if values.shape.rank != 0:
            self._terms[id(loss_fn)] = counts.Terms(values, sample_weight, mask)

    def add_output(
        self, loss_fn: Any, value: Any, weight: Any, metric: Any, y_pred: Any
    ) -> None:
        if metric:
            rows = tree.flatten(y_pred)[0].shape[0]
            if rows is not None and counts.UNEVEN:
                rows = counts.UNEVEN.weight_of_share(rows)
            value = loss_module.unscale_loss_for_distribution(value)
            metric.update_state(value, sample_weight=rows)

    def share(self, compile_loss: Any, total: Any) -> Any:
        loss_fns = [_original(flat.loss) for flat in compile_loss._flat_losses]
        counted = [fn for fn in loss_fns if id(fn) in self._terms]
        self._scaled_by_hand = not counted
        for fn in counted:
            if fn.reduction in counts.MEANS and self._step.split:
                self._step.assume_even_rows()
                if counts.is_weighted(self._terms[id(fn)], fn.reduction):
                    limits.warn(self._step.model, limits.NESTED)
        return total

    def share_additional(self, loss: Any, scaled: Any) -> Any:
        # Unlike these, a weight regularizer's loss does not depend on rows.
        layers = self._step.model._flatten_layers()
        if self._scaled_by_hand or not any(layer._losses for layer in layers):
            return scaled
        self._step.assume_even_rows()
        return counts.times(scaled, counts.uneven_factor())


class ReplicaBatch:
    """One replica's part of a batch, during one `compute_loss`.

    Args:
        step: The step that is running.
        data: The arguments of `compute_loss`, to count rows in.
    """

    def __init__(self, step: steps.Step, data: Any) -> None:
        self.global_rows: Any = None
        self.scaled_by_hand = False
        self._step = step
        self._model = step.model
        self._data = data
        self._split = step.split
        self._replicas = tf.distribute.get_strategy().num_replicas_in_sync
        self._terms: dict[int, counts.Terms] = {}
        self._whole: list[_CompiledLoss] = []
        self._outputs: list[_Output] = []
        self._counts: list[Any] = []
        self.row_factor: Any = None if step.split else 1

    def call(self, loss: _CompiledLoss, args: Any) -> Any:
        """Computes a loss on this replica's rows, or a scalar one on all."""
        trial = loss.trial(args, {})
        scalar = trial.gives_scalar() and not trial.terms_rank
        if scalar and not trial.open and meetings.can_meet():
            self._whole.append(loss)
            return loss.on_whole_batch(self._step, args, {}) / self._replicas
        value = loss.original(*args)
        if trial.result is None and not trial.distributed:
            terms = self._terms.get(id(loss.original))
            counted = terms.values if terms else ops.convert_to_tensor(value)
            scalar = counted.shape.rank == 0
        limits.warn(self._model, limits.NOT_GATHERED, scalar)
        return value

    def add_terms(
        self, loss_fn: Any, values: Any, sample_weight: Any, mask: Any
    ) -> None:
        """Notes what a `Loss` is about to reduce."""
        if meetings.can_meet():
            values = ops.convert_to_tensor(values)
            self._terms[id(loss_fn)] = counts.Terms(values, sample_weight, mask)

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
        if all(output.by_hand for output in outputs):
            self.scaled_by_hand = True  # So may the additional losses be.
            self.row_factor = 1
        if self.row_factor is None:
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
            return counts.times(scaled, self._replicas)
        if self.row_factor is None:
            self._weigh([])
        if self.scaled_by_hand:
            return self._unless_empty(scaled)
        return counts.times(scaled, self.row_factor)

    def track(self, metric: Any, loss: Any, weight: Any) -> None:
        """Adds N times a share to a `Mean`, with the whole batch's `weight`."""
        if loss.shape.rank:  # Not reduced. One device logs its mean.
            mean = tf.reduce_mean(loss) / self._replicas
            loss = counts.times(mean, self.row_factor)
        weight = ops.cast(weight / self._replicas, metric.dtype)
        metric.update_state(loss, sample_weight=weight)

    def for_log(self, metric: Any, share: Any, weight: Any) -> tuple[Any, Any]:
        """Corrects a custom step that hands its share to the loss tracker."""
        if metric is not self._model._loss_tracker:
            return share, weight
        if weight is not None and self.global_rows is not None:
            weight = ops.cast(self.global_rows / self._replicas, metric.dtype)
        return share * self._replicas, weight

    def _unless_empty(self, value: Any) -> Any:
        return counts.unless_empty(value, counts.rows(self._data))

    def _output(self, loss_fn: Any, value: Any) -> _Output:
        if loss_fn in self._whole:
            return _Output(value, None, None)
        loss_fn = _original(loss_fn)
        # There are no terms if it has a `__call__` of its own.
        terms = self._terms.pop(id(loss_fn), None)
        reduced = terms and loss_fn.reduction not in (None, "none")
        if not terms or (terms.values if reduced else value).shape.rank == 0:
            return _Output(self._unless_empty(value), None, None, by_hand=True)
        if reduced and value.shape == (0,):
            value = tf.reduce_sum(value)  # `reduce_values` passed it through.
        customized = type(loss_fn).__call__ is not loss_module.Loss.__call__
        customized |= context.overrides(
            self._model, "train_step", "test_step", "compute_loss"
        )
        return _Output(value, loss_fn.reduction, terms, False, customized)

    def _unweighed(self, output: _Output) -> Any:
        value = output.value
        is_sum = output.terms and output.reduction not in counts.MEANS
        if is_sum and not output.customized:  # Or it may be averaged by hand.
            value = value / self._replicas  # They all sum the same rows.
        if output.metric:
            output.metric.update_state(
                value * self._replicas, sample_weight=output.static_rows
            )
        return value

    def _weigh(self, outputs: list[_Output]) -> list[Any]:
        """Compares this replica's counts with the others', all at once."""
        own = {("rows", 0): counts.rows(self._data)}
        for i, output in enumerate(outputs):
            if output.terms and output.reduction in counts.MEANS:
                own["terms", i] = counts.count(output.terms, output.reduction)
            if output.metric:
                own["static", i] = output.static_rows or 0
                own["dynamic", i] = int(output.static_rows is None)
        if self._step.agree(self._should_meet(outputs)):
            totals = dict(zip(own, self._add_up(list(own.values()))))
        else:
            totals = {}
            rows = self._step.own_rows()
            for key, count in own.items():
                if key[0] == "dynamic":
                    totals[key] = count
                    continue
                if tf.is_tensor(rows) and not tf.is_tensor(count):
                    totals[key] = count * self._replicas  # Whatever the rows.
                else:
                    own[key], totals[key] = rows, sum(self._step.rows)
                if key[0] == "terms":
                    assumed = counts.factor(
                        own[key], totals[key], self._replicas
                    )
                    self._step.assume(key, count, assumed)

        def factor(key: tuple[str, int]) -> Any:
            return counts.factor(own[key], totals[key], self._replicas)

        self.global_rows = totals["rows", 0]
        self.row_factor = factor(("rows", 0))
        values = []
        for i, output in enumerate(outputs):
            value = output.value
            if ("terms", i) in own:
                value = counts.times(value, factor(("terms", i)))
            if output.metric:
                # One device weighs a batch by its rows if they are static.
                weight = counts.where(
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
        if not meetings.can_be_noticed(self._model, self._step.training):
            return True
        counted = [counts.first_batched(self._data)]
        for output in outputs:
            if output.terms and output.reduction in counts.MEANS:
                if counts.is_weighted(output.terms, output.reduction):
                    return True
                counted.append(output.terms.values)
        rows = self._step.own_rows()
        return any(counts.is_selection(tensor, rows) for tensor in counted)

    def _add_up(self, own: list[Any]) -> list[Any]:
        def merge(strategy: Any, batch: Any) -> list[Any]:
            local = strategy.experimental_local_results(batch)
            return counts.totals(strategy, [each._counts for each in local])

        self._counts = own
        return meetings.meet(self._model, merge, self)


def _original(loss: Any) -> Any:
    return loss.original if isinstance(loss, _CompiledLoss) else loss
