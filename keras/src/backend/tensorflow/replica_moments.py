"""Batch statistics of a batch that is split over replicas."""

from __future__ import annotations

import contextlib
from typing import Any
from typing import Iterator
from typing import Sequence

import tensorflow as tf

from keras.src.backend.common import global_state


def _context_of_several() -> Any:
    context = tf.distribute.get_replica_context()
    return context if context and context.num_replicas_in_sync > 1 else None


@contextlib.contextmanager
def keeping_losses() -> Iterator[None]:
    """Keeps this replica's `add_loss` terms while it waits for the others.

    The replicas of a process take turns on the same layers. The next one to
    call the model clears their losses and adds its own.
    """
    call = global_state.get_global_attribute("current_call_ctx")
    if call is None or _context_of_several() is None:
        yield
        return
    kept = [
        (layer, list(layer._losses))
        for layer in call.entry_layer._flatten_layers()
    ]
    yield
    for layer, losses in kept:
        layer._losses[:] = losses


def sum_over_replicas(local_sum: Any) -> Any:
    """Returns the sum of all replicas' `local_sum`. It has a gradient."""
    context = _context_of_several()
    if context is None:
        return local_sum
    with keeping_losses():
        return context.all_reduce(tf.distribute.ReduceOp.SUM, local_sum)


def unless_empty(
    inputs: Any, moments: Sequence[Any], fallbacks: Sequence[Any]
) -> Sequence[Any]:
    """Returns `moments`, or `fallbacks` on a replica that was given no rows."""
    if _context_of_several() is None or (inputs.shape.rank and inputs.shape[0]):
        return moments
    has_rows = tf.shape(inputs)[0] > 0
    return [tf.where(has_rows, *pair) for pair in zip(moments, fallbacks)]
