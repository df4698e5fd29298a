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


if __name__ == "__main__":
    tf.test.main()
