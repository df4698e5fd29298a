"""Batch statistics of a batch that is split over replicas."""

from __future__ import annotations

import contextlib
from typing import Any
from typing import Sequence

import tensorflow as tf

from keras.src.backend.common import global_state
from keras.src.backend.tensorflow.replicas import context
from keras.src.backend.tensorflow.replicas import meetings


def keeping_losses() -> Any:
    """Keeps this replica's `add_loss` terms while it waits for the others."""
    call = global_state.get_global_attribute("current_call_ctx")
    if call is None or context.replica_context() is None:
        return contextlib.nullcontext()
    return meetings.kept_state(call.entry_layer, only_losses=True)


def sum_over_replicas(local_sum: Any) -> Any:
    """Returns the sum of all replicas' `local_sum`. It has a gradient."""
    replica = context.replica_context()
    if replica is None:
        return local_sum
    with keeping_losses():
        return replica.all_reduce(tf.distribute.ReduceOp.SUM, local_sum)


def unless_empty(
    inputs: Any, moments: Sequence[Any], fallbacks: Sequence[Any]
) -> Sequence[Any]:
    """Returns `moments`, or `fallbacks` on a replica that was given no rows."""
    known_rows = inputs.shape.rank and inputs.shape[0]
    if known_rows or context.replica_context() is None:
        return moments
    has_rows = tf.shape(inputs)[0] > 0
    return [tf.where(has_rows, *pair) for pair in zip(moments, fallbacks)]
