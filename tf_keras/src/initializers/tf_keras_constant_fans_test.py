"""Runs the tests of TensorFlow's `constant_fans` on tf-keras or Keras 2."""

import importlib
import pathlib
import sys

import tensorflow as tf

_ROOT = pathlib.Path(__file__).absolute().parents[3]
sys.path.append(str(_ROOT / "tensorflow/python/ops"))
base = importlib.import_module("test_xla_initializers_dynamic_shapes")

try:
    from tf_keras import initializers
except ImportError:
    from keras import initializers


class TfKerasTest(base.ConstantFansTests, tf.test.TestCase):
    module = sys.modules[initializers.Orthogonal.__call__.__module__]


if __name__ == "__main__":
    tf.test.main()
