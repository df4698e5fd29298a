"""Tests the initializers of tf-keras or Keras 2 on symbolic shapes."""

import inspect

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import symbolic_shapes_test_util

try:
    from tf_keras import initializers
except ImportError:
    initializers = tf.keras.initializers


class TfKerasTest(
    symbolic_shapes_test_util.SymbolicShapeTests, tf.test.TestCase
):
    module = inspect.getmodule(initializers.Orthogonal.__call__)

    def test_constant_defaults_to_floatx(self):
        for value in (1, np.arange(6.0)):
            constant = initializers.Constant(value)
            values = self.run_in("function", constant, (2, 3))
            self.assertEqual(values.dtype, np.float32)

    def test_partition_offset_has_to_be_static(self):
        generator = initializers.HeNormal()._random_generator
        if "nonce" not in inspect.signature(generator.random_normal).parameters:
            self.skipTest("This release does not read `partition_offset`.")

        def draw(dims):
            return initializers.HeNormal(seed=1)(
                (8, 3), partition_shape=(2, 3), partition_offset=(0, dims[0])
            )

        with self.assertRaisesRegex(TypeError, "dimension 1 of it.*Python int"):
            self.run_in("function", draw, (2,))


if __name__ == "__main__":
    tf.test.main()
