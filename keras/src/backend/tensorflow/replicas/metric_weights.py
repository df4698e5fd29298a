"""Weighs the single number that a metric function gives for a replica."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from keras.src.backend.tensorflow.replicas import limits
from keras.src.backend.tensorflow.replicas import loss_shares
from keras.src.backend.tensorflow.replicas import steps
from keras.src.losses import loss as loss_module


def weigh_metric(fn: Any, value: Any, weight: Any) -> tuple[Any, Any]:
    """Weighs what `fn` gave for a replica's rows, if that is a single number.

    One device counts it once for each batch, so the replicas divide that count
    by their rows.
    """
    step = steps.current()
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
        limits.warn(step.model, limits.IGNORED_CLASS)
    if step.has_all_rows:
        weight = step.row_factor()
    elif batch := loss_shares.last():
        weight = batch.row_factor
    else:
        weight = step.own_rows() > 0
    weight = tf.cast(weight, tf.float32)
    # The mean of an empty replica is NaN.
    value = tf.where(tf.equal(weight, 0), tf.zeros_like(value), value)
    return value, weight
