import unittest

import numpy as np
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import backend
from keras.src import initializers
from keras.src import layers
from keras.src import ops
from keras.src import testing
from keras.src.backend import config
from keras.src.backend.common import standardize_dtype
from keras.src.utils.module_utils import tensorflow as tf

EPSILON = {"bfloat16": 2**-7, "float16": 2**-10}


def orthogonal(gain=1.0):
    return type(initializers.get("orthogonal"))(gain=gain, seed=1)


class OrthogonalPrecisionTest(testing.TestCase, parameterized.TestCase):
    def assert_orthogonal(self, values, dtype, gain=1.0):
        """Allows for one rounding of each element, and one for a `gain`."""
        self.assertEqual(standardize_dtype(values.dtype), dtype)
        q = ops.convert_to_numpy(ops.cast(values, "float32")).astype("float64")
        q = q.reshape(-1, q.shape[-1])
        product = q.T @ q if len(q) >= len(q.T) else q @ q.T
        error = np.abs(product / gain**2 - np.eye(len(product))).max()
        self.assertLessEqual(error, EPSILON[dtype] * (1 if gain == 1 else 2))

    def test_bfloat16(self):
        for shape in [(6, 4), (4, 6), (3, 3, 8, 16), (1, 1)]:
            values = orthogonal()(shape, "bfloat16")
            self.assertEqual(tuple(values.shape), shape)
            self.assert_orthogonal(values, "bfloat16")
        values = orthogonal(gain=1.5)((6, 4), "bfloat16")
        self.assert_orthogonal(values, "bfloat16", gain=1.5)

    def test_bfloat16_as_floatx(self):
        self.addCleanup(config.set_floatx, config.floatx())
        config.set_floatx("bfloat16")
        self.assert_orthogonal(orthogonal()((6, 4)), "bfloat16")

    def test_recurrent_layer_in_bfloat16(self):
        cell = layers.LSTMCell(4, dtype="bfloat16")
        cell.build((None, 3))
        self.assert_orthogonal(cell.recurrent_kernel.value, "bfloat16")

    def test_float16_beyond_2048_rows(self):
        for shape in [(2049, 3), (2, 70000)]:
            self.assert_orthogonal(orthogonal()(shape, "float16"), "float16")

    @unittest.skipUnless(backend.backend() == "tensorflow", "Traces a graph.")
    def test_float16_beyond_2048_rows_in_a_graph(self):
        initializer = orthogonal()
        draw = tf.function(lambda: initializer((2049, 3), "float16"))
        self.assert_orthogonal(draw(), "float16")

    def test_smaller_float16(self):
        if backend.backend() != "tensorflow":
            self.assert_orthogonal(orthogonal()((6, 4), "float16"), "float16")
            return
        with tf.Graph().as_default() as graph:
            orthogonal()((2048, 3), "float16")
        (qr,) = (op for op in graph.get_operations() if op.type == "Qr")
        self.assertEqual(qr.inputs[0].dtype, tf.float16)

    @unittest.skipUnless(backend.backend() == "tensorflow", "Traces a graph.")
    def test_under_xla(self):
        initializer = orthogonal()
        draw = tf.function(
            lambda: initializer((4, 6), "bfloat16"), jit_compile=True
        )
        self.assert_orthogonal(draw(), "bfloat16")


if __name__ == "__main__":
    absltest.main()
