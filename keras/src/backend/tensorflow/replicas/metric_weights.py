"""Makes the single number of a metric function stand for the whole batch."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from keras.src.backend.tensorflow.replicas import loss_shares
from keras.src.backend.tensorflow.replicas import meetings
from keras.src.backend.tensorflow.replicas import one_device
from keras.src.backend.tensorflow.replicas import steps
from keras.src.losses import loss as loss_module


def compute(metric: Any, y_true: Any, y_pred: Any, weight: Any) -> Any:
    """Returns what the function of `metric` gives, and its weight."""
    fn, args, kwargs = metric._fn, (y_true, y_pred), metric._fn_kwargs
    step = steps.current()
    is_loss = isinstance(fn, loss_module.Loss)
    if step and (is_loss or not meetings.is_builtin(fn)):
        function = vars(metric).setdefault("_tried", one_device.Function(fn))
        trial = function.trial(args, kwargs)
        by_rows = trial.terms_rank and not trial.masked
        if trial.gives_scalar() and not (by_rows or trial.open):
            return function.on_whole_batch(step, args, kwargs), weight
    value = fn(*args, **kwargs)
    masked = getattr(y_pred, "_keras_mask", None) is not None
    if not (step and step.split) or weight is not None or masked:
        return value, weight
    if not isinstance(value, tf.Tensor):
        return value, None
    if is_loss and getattr(fn, "reduction", None) == "sum":
        return tf.reduce_sum(value) * step.strategy.num_replicas_in_sync, None
    if value.shape.rank != 0:
        return value, None
    # One device counts it once, so the replicas divide that count by rows.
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
