"""Batch statistics of a batch that is split over replicas."""

from __future__ import annotations

import contextlib
from typing import Any
from typing import Iterator
from typing import Sequence

import tensorflow as tf

from keras.src.backend.common import global_state
from keras.src.backend.tensorflow import several_replicas


@contextlib.contextmanager
def keeping_losses() -> Iterator[None]:
    """Keeps this replica's `add_loss` terms while it waits for the others.

    The replicas of a process take turns on the same layers. The next one to
    call the model clears their losses and adds its own.
    """
    call = global_state.get_global_attribute("current_call_ctx")
    if call is None or several_replicas.replica_context() is None:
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
    context = several_replicas.replica_context()
    if context is None:
        return local_sum
    with keeping_losses():
        return context.all_reduce(tf.distribute.ReduceOp.SUM, local_sum)


def unless_empty(
    inputs: Any, moments: Sequence[Any], fallbacks: Sequence[Any]
) -> Sequence[Any]:
    """Returns `moments`, or `fallbacks` on a replica that was given no rows."""
    known_rows = inputs.shape.rank and inputs.shape[0]
    if known_rows or several_replicas.replica_context() is None:
        return moments
    has_rows = tf.shape(inputs)[0] > 0
    return [tf.where(has_rows, *pair) for pair in zip(moments, fallbacks)]
