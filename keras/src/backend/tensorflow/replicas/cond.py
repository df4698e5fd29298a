"""A `cond` whose branches can update distributed variables."""

from __future__ import annotations

from typing import Any
from typing import Callable

import tensorflow as tf

from keras.src.backend.tensorflow.replicas import gradients


def is_needed() -> bool:
    """Whether a plain `cond` here could not call `merge_call`."""
    return not (
        tf.executing_eagerly()
        or tf.distribute.in_cross_replica_context()
        or tf.__internal__.distribute.strategy_supports_no_merge_call()
    )


def cond(
    pred: Any, true_fn: Callable[[], None], false_fn: Callable[[], None]
) -> None:
    """Runs one branch on all replicas, which have to agree on `pred`.

    The replicas meet, and are started anew inside each branch of one `cond`.
    """
    if gradients.are_summed():
        true_fn = gradients.assuming_summed(true_fn)
        false_fn = gradients.assuming_summed(false_fn)

    def merged(strategy: Any, preds: Any, trues: Any, falses: Any) -> None:
        def run(branches: Any) -> None:
            strategy.extended.call_for_each_replica(
                lambda branch: branch(), args=(branches,)
            )

        tf.cond(
            strategy.experimental_local_results(preds)[0],
            lambda: run(trues),
            lambda: run(falses),
        )

    tf.distribute.get_replica_context().merge_call(
        merged, args=(pred, true_fn, false_fn)
    )
