"""Batch statistics of a batch that is split over replicas."""

from __future__ import annotations

from typing import Any
from typing import Sequence

import tensorflow as tf


def _context_of_several() -> Any:
    context = tf.distribute.get_replica_context()
    return context if context and context.num_replicas_in_sync > 1 else None


def sum_over_replicas(local_sum: Any) -> Any:
    """Returns the sum of all replicas' `local_sum`. It has a gradient."""
    context = _context_of_several()
    if context is None:
        return local_sum
    return context.all_reduce(tf.distribute.ReduceOp.SUM, local_sum)


def unless_empty(
    inputs: Any, moments: Sequence[Any], fallbacks: Sequence[Any]
) -> Sequence[Any]:
    """Returns `moments`, or `fallbacks` on a replica that was given no rows."""
    if _context_of_several() is None or (inputs.shape.rank and inputs.shape[0]):
        return moments
    has_rows = tf.shape(inputs)[0] > 0
    return [tf.where(has_rows, *pair) for pair in zip(moments, fallbacks)]
