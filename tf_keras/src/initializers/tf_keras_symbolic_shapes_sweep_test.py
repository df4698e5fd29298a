"""Sweeps tf-keras or Keras 2 over the forms of a symbolic shape."""

import inspect

import tensorflow as tf
from tensorflow.python.ops import symbolic_shapes_test_util

try:
    from tf_keras import initializers
except ImportError:
    initializers = tf.keras.initializers


class TfKerasTest(
    symbolic_shapes_test_util.StatelessSweepTests, tf.test.TestCase
):
    module = inspect.getmodule(initializers.Orthogonal.__call__)

    @property
    def seeded_modes(self):
        with tf.Graph().as_default() as graph:
            initializers.RandomUniform(seed=1)((1,))
        if any(op.type == "RandomUniform" for op in graph.get_operations()):
            return ("function", "v1_graph")  # XLA ignores a stateful op's seed.
        return self.modes


if __name__ == "__main__":
    tf.test.main()
