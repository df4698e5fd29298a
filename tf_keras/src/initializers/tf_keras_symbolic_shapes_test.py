"""Runs the tests of TensorFlow's `symbolic_shapes` on tf-keras or Keras 2."""

import importlib
import pathlib
import sys

import tensorflow as tf

_ROOT = pathlib.Path(__file__).absolute().parents[3]
sys.path.append(str(_ROOT / "tensorflow/python/ops"))
base = importlib.import_module("initializer_shapes_test")

try:
    from tf_keras import initializers
except ImportError:
    from keras import initializers


class TfKerasTest(base.StatelessSymbolicShapeTests, tf.test.TestCase):
    module = sys.modules[initializers.Orthogonal.__call__.__module__]

    def test_partition_offset_has_to_be_static(self):
        def draw(dims):
            return initializers.HeNormal(seed=1)(
                (8, 3), partition_shape=(2, 3), partition_offset=(0, dims[0])
            )

        with self.assertRaisesRegex(TypeError, "dimension 1 of it.*Python int"):
            base._run("function", draw, (2,))


if __name__ == "__main__":
    tf.test.main()
