"""The logs of a step, computed from the metrics' state on all replicas."""

from __future__ import annotations

from typing import Any
from typing import Callable

import tensorflow as tf

from keras.src import tree
from keras.src.backend.common.stateless_scope import StatelessScope
from keras.src.backend.tensorflow.replicas import context

# Methods with which a step's logs are known to be the metrics' results.
_LOGGING = ("train_step", "test_step", "compute_metrics", "get_metrics_result")


def reduce_logs(
    model: Any, data: Any, logs: Any, average: Callable[[Any], Any]
) -> Any:
    """Reduces what the replicas returned from a step on `data`.

    A replica's result of a metric covers its own rows only, and the mean of
    those is not the result for all rows. So the metric's variables are summed,
    and it is asked again. Any other log goes to `average`.
    """
    strategy = model.distribute_strategy
    if (
        not context.can_weigh(strategy)
        or model.jit_compile
        or not context.is_split(data)
        or not isinstance(logs, dict)
    ):
        return average(logs)

    standard = not context.overrides(model, *_LOGGING)
    metrics = [
        metric
        for metric in model.metrics
        if standard or metric.name in logs or metric is model._compile_metrics
    ]
    variables = [v for m in metrics for v in m.variables if _is_summed(v)]
    if not variables:
        return average(logs)
    state = [
        [part.read_value() for part in variable.value.values]
        for variable in variables
    ]

    def results(values: Any) -> dict[str, Any]:
        found: dict[str, Any] = {}
        mapping = list(zip(variables, values))
        with StatelessScope(mapping, initialize_variables=False):
            for metric in metrics:
                result = metric.result()
                nested = isinstance(result, dict)
                found.update(result if nested else {metric.name: result})
        return found

    if standard:
        with strategy.scope():
            return results(context.sum_over_replicas(strategy, state))
    with strategy.scope():
        return _reduce_custom_logs(strategy, logs, state, results, average)


def _reduce_custom_logs(
    strategy: Any,
    logs: Any,
    state: list[list[Any]],
    results: Callable[[Any], dict[str, Any]],
    average: Callable[[Any], Any],
) -> Any:
    """A log is a metric if it has its name and, everywhere, its value."""
    own = [results(values) for values in zip(*state)]
    leaves = dict(tree.flatten_with_path(logs))
    named, parts = [], list(state)
    for path, leaf in leaves.items():
        logged = strategy.experimental_local_results(leaf)
        expected = [result.get(path[-1]) for result in own]
        if len(logged) == len(own) and all(map(_alike, logged, expected)):
            named.append(path)
            parts += [list(logged), list(map(_differ, logged, expected))]
    if not named:
        return average(logs)

    sums = context.sum_over_replicas(strategy, parts)
    whole = results(sums[: len(state)])
    rest = iter(sums[len(state) :])
    reduced = {}
    for path, total, differences in zip(named, rest, rest):
        mean = total / strategy.num_replicas_in_sync
        reduced[path] = tf.where(differences > 0, mean, whole[path[-1]])
    return tree.pack_sequence_as(
        logs,
        [
            reduced[path] if path in reduced else average(leaf)
            for path, leaf in leaves.items()
        ],
    )


def _is_summed(variable: Any) -> bool:
    value = variable.value
    return (
        isinstance(value, tf.distribute.DistributedValues)
        and value.synchronization == tf.VariableSynchronization.ON_READ
        and value.aggregation == tf.VariableAggregation.SUM
        and value.shape.is_fully_defined()
    )


def _alike(logged: Any, result: Any) -> bool:
    return (
        isinstance(logged, tf.Tensor)
        and isinstance(result, tf.Tensor)
        and logged.dtype == result.dtype
        and logged.dtype.is_floating
        and logged.shape.is_fully_defined()
        and logged.shape == result.shape
    )


def _differ(logged: Any, result: Any) -> Any:
    # A GPU may round twice differently, and a metric of no rows may be NaN.
    same = tf.abs(logged - result) <= 1e-6 * tf.abs(result)
    same |= tf.math.is_nan(logged) & tf.math.is_nan(result)
    return tf.cast(~tf.reduce_all(same), logged.dtype)
