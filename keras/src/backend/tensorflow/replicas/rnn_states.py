"""The state of a stateful RNN under a strategy."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from keras.src import tree
from keras.src.backend.tensorflow.replicas import context


def checked(layer: Any, sequences: Any, initial_state: Any) -> Any:
    """Returns a replica's batch, if it has the rows of `layer`'s state."""
    if not layer.states or not context.in_scope():
        return sequences
    # `fit` first traces the model outside the replicas, on the batch of one.
    if context.replica_context() is None and tf.executing_eagerly():
        return sequences
    rows, received = tree.flatten(layer.states)[0].shape[0], sequences.shape[0]
    message = (
        f"The state of the stateful RNN '{layer.name}' cannot be distributed: "
        f"every replica holds all its {rows} rows, but gets only a part of "
        "each batch. Build the model with the batch size of one replica (the "
        "global one divided by the number of replicas), and give it full "
        "batches only. Each replica then keeps the state of its own rows."
    )
    if received is not None:
        if received != rows:
            raise ValueError(f"{message} Received: {received} rows.")
    elif rows > 1 and initial_state is None:
        # Otherwise the cell can take any number of rows.
        fits = tf.debugging.assert_equal(tf.shape(sequences)[0], rows, message)
        with tf.control_dependencies([fits]):  # Or the cell may fail first.
            return tf.identity(sequences)
    return sequences
