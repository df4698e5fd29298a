import unittest

import numpy as np
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import backend
from keras.src import testing
from keras.src.initializers.constant_initializers import STFT
from keras.src.utils.module_utils import tensorflow as tf

SHAPE = (8, 1, 5)


def traced(fn, jit_compile=False):
    """Returns `fn(dims)`, where `dims` is `SHAPE` but unknown while tracing."""
    return tf.function(
        lambda x: fn(tf.shape(x)),
        input_signature=[tf.TensorSpec([None] * 3)],
        jit_compile=jit_compile,
        autograph=False,
    )(tf.zeros(SHAPE))


@unittest.skipUnless(
    backend.backend() == "tensorflow", "Other backends trace static shapes."
)
class SymbolicSTFTTest(testing.TestCase, parameterized.TestCase):
    @parameterized.product(
        jit_compile=[False, True], dtype=["float32", "float64"]
    )
    def test_like_static(self, jit_compile, dtype):
        def draw(dims):
            bins = tf.cast(dims[2], "int64")
            return [
                (stft(shape, dtype), stft(SHAPE, dtype))
                for stft, shape in [
                    (STFT("real", "hann", "density", True), (8, dims[1], bins)),
                    (STFT("imag", np.hamming(8), "spectrum"), dims),
                    (STFT("real", None, None), (dims[0], 1, bins)),
                ]
            ]

        for symbolic, static in traced(draw, jit_compile):
            self.assertEqual(symbolic.dtype, static.dtype)
            self.assertAllClose(symbolic, static)

    def test_named_window_needs_a_static_frame_length(self):
        with self.assertRaisesRegex(TypeError, "dimension 0.*Python int"):
            traced(STFT(window="hann"))

    def test_window_of_another_length_fails(self):
        with self.assertRaises(tf.errors.InvalidArgumentError):
            traced(STFT(window=np.ones(7)))


if __name__ == "__main__":
    absltest.main()
