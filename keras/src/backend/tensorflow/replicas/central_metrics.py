"""Gives each replica of a `CentralStorageStrategy` its own metric state."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from keras.src.backend.tensorflow import internals

_FEATURE = internals.Feature(
    "log a metric under `CentralStorageStrategy`",
    *("ResourceVariable", "SyncOnReadVariable"),
)


def on_each_replica(variable: Any) -> Any:
    """Honours `ON_READ`, which that strategy passes over."""
    strategy = tf.distribute.get_strategy()
    if not (
        isinstance(strategy, tf.distribute.experimental.CentralStorageStrategy)
        and strategy.num_replicas_in_sync > 1
        and variable.synchronization == tf.VariableSynchronization.ON_READ
        and variable.aggregation == tf.VariableAggregation.SUM
        and _FEATURE.check()
    ):
        return variable
    parts: list[Any] = []
    with tf.init_scope():
        value = tf.convert_to_tensor(variable)
        for device in strategy.extended.worker_devices:
            with tf.device(device):
                part = internals.ResourceVariable(
                    tf.zeros_like(value) if parts else value,
                    name=variable.name.partition(":")[0],
                    synchronization=variable.synchronization,
                    aggregation=variable.aggregation,
                )
            parts.append(part)
        summed = tf.VariableAggregation.SUM
        return internals.SyncOnReadVariable(strategy, parts, summed)
