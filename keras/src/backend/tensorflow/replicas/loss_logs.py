"""Logs the whole loss where a custom step logs its replica's share."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from keras.src import tree


def whole_losses(strategy: Any, logs: Any) -> Any:
    """Corrects the shares among the `logs` that the replicas returned."""

    def whole(log: Any) -> Any:
        parts = strategy.experimental_local_results(log)
        if not all(hasattr(part, "_keras_loss_share") for part in parts):
            return log
        # Logs are averaged next.
        return tf.add_n(parts) * (strategy.num_replicas_in_sync // len(parts))

    several = strategy.num_replicas_in_sync > 1
    return tree.map_structure(whole, logs) if several else logs
