"""Tests `_compute_fans` in tf-keras or Keras 2."""

import inspect

import tensorflow as tf
from tensorflow.python.ops import constant_fans_test_util

try:
    from tf_keras import initializers
except ImportError:
    initializers = tf.keras.initializers


class TfKerasTest(constant_fans_test_util.ConstantFansTests, tf.test.TestCase):
    module = inspect.getmodule(initializers.Orthogonal.__call__)


if __name__ == "__main__":
    tf.test.main()
