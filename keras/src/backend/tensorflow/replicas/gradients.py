"""Sums gradients over the replicas early, and only once.

`TFOptimizer` sums gradients as it updates the variables. A step before that
which is not linear, such as clipping, has to sum them itself, and to run the
rest under `assuming_summed`.
"""

from __future__ import annotations

from typing import Any
from typing import Callable
from typing import Sequence

import tensorflow as tf

from keras.src import backend
from keras.src.backend.common import global_state
from keras.src.backend.tensorflow.replicas import context

# Global state belongs to a thread, and so does a replica.
_SUMMED = "gradients_are_summed"


def are_summed() -> bool:
    """Whether this replica's optimizers are given the sums already."""
    return bool(global_state.get_global_attribute(_SUMMED))


def sum_over_replicas(
    optimizer: Any, grads: Sequence[Any], variables: Sequence[Any]
) -> Sequence[Any]:
    """Returns the gradients that one device would have computed.

    `None` is kept, and so is a "gradient" that is its variable's next value.
    """
    if are_summed() or not context.in_scope():
        return grads
    # Without a copy, a tensor that all replicas share would be counted once.
    pairs = {
        i: (tf.identity(g), v.value if isinstance(v, backend.Variable) else v)
        for i, (g, v) in enumerate(zip(grads, variables))
        if g is not None and not getattr(v, "overwrite_with_gradient", False)
    }
    sums = optimizer._all_reduce_sum_gradients(list(pairs.values()))
    result = list(grads)
    for i, (total, _) in zip(pairs, sums):
        result[i] = total
    return result


def assuming_summed(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a version of `fn` in which no optimizer sums gradients."""
    if not context.in_scope():
        return fn

    def call(*args: Any, **kwargs: Any) -> Any:
        before = are_summed()
        global_state.set_global_attribute(_SUMMED, True)
        try:
            return fn(*args, **kwargs)
        finally:
            global_state.set_global_attribute(_SUMMED, before)

    return call
