"""A custom training loop that hands given gradients to an optimizer."""

from __future__ import annotations

from typing import Any
from typing import Callable

import numpy as np
import tensorflow as tf

from keras.src import backend


def gradients(steps: int = 4) -> Any:
    """Parts of a gradient, indexed by step, part, row and column."""
    return np.random.RandomState(0).randn(steps, 6, 3, 2).astype("float32")


def apply(
    strategy: Any,
    make_optimizer: Callable[[], Any],
    parts: Any,
    prepare: Callable[[Any], list[Any]] = lambda g: [g, g[0]],
    compiled: bool = True,
) -> dict[str, Any]:
    """Deals each step's `parts` out to the replicas, which apply their sums.

    Args:
        strategy: A strategy, or `distribute_test_util.one_device()`.
        make_optimizer: Makes the optimizer.
        parts: As from `gradients`.
        prepare: Makes a replica's sum into the gradients of a matrix and of a
            vector.
        compiled: Whether the step is a `tf.function`.

    Returns:
        The weights and the optimizer's state on the first local replica, after
        checking that the other local replicas have the same.
    """
    with strategy.scope():
        strategy = tf.distribute.get_strategy()
        weights = [
            backend.Variable(np.ones((3, 2), "float32")),
            backend.Variable(np.ones(2, "float32")),
        ]
        optimizer = make_optimizer()
        optimizer.build(weights)

    def replica_step(parts: Any) -> None:
        context = tf.distribute.get_replica_context()
        dealt = tf.reshape(parts, (context.num_replicas_in_sync, -1, 3, 2))
        own = tf.reduce_sum(dealt[context.replica_id_in_sync_group], 0)
        optimizer.apply(prepare(own), weights)

    def step(parts: Any) -> None:
        strategy.run(replica_step, (parts,))

    run = tf.function(step, autograph=False) if compiled else step
    for each in parts:
        run(tf.constant(each))

    def value(variable: Any) -> Any:
        first, *others = strategy.experimental_local_results(variable.value)
        for other in others:
            np.testing.assert_array_equal(other, first, "Replicas differ.")
        return first.numpy()

    return {
        "weights": [value(v) for v in weights],
        "state": [value(v) for v in optimizer.variables],
    }
