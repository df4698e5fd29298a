"""Tests `Orthogonal` of tf-keras or Keras 2 in half precision."""

import inspect

import tensorflow as tf
from tensorflow.python.ops import orthogonal_precision_test_util

try:
    from tf_keras import initializers
except ImportError:
    initializers = tf.keras.initializers


class TfKerasTest(
    orthogonal_precision_test_util.OrthogonalPrecisionTests, tf.test.TestCase
):
    module = inspect.getmodule(initializers.Orthogonal.__call__)


if __name__ == "__main__":
    tf.test.main()
