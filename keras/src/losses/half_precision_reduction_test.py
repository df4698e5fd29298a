import numpy as np
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import backend
from keras.src import layers
from keras.src import losses
from keras.src import ops
from keras.src import testing
from keras.src.utils.module_utils import tensorflow as tf


class AbsoluteError(losses.Loss):
    def call(self, y_true, y_pred):
        return losses.mean_absolute_error(y_true, y_pred)


def mean_error(errors, dtype, weights=None, masked=False, **kwargs):
    y_pred = ops.cast(ops.reshape(errors, (1, -1, 1)), dtype)
    if masked:
        y_pred = layers.Masking(dtype=dtype)(y_pred)
    if weights is not None:
        weights = np.reshape(weights, (1, -1))
    loss = AbsoluteError(dtype=dtype, **kwargs)
    return loss(ops.zeros_like(y_pred), y_pred, weights)


def full(count, value):
    return np.full(count, value, "float32")


class HalfPrecisionReductionTest(testing.TestCase, parameterized.TestCase):
    def assert_rounded(self, actual, expected, dtype):
        self.assertIn(dtype, str(actual.dtype))
        expected = ops.cast(ops.convert_to_tensor(expected, "float32"), dtype)
        np.testing.assert_array_equal(
            *(ops.cast(x, "float32") for x in (actual, expected))
        )

    @parameterized.parameters(
        (4096, 30.0, "float16"),
        (70000, 0.5, "float16"),
        (257, 3.0, "bfloat16"),
    )
    def test_large_sum_or_count(self, count, error, dtype):
        self.assert_rounded(mean_error(full(count, error), dtype), error, dtype)

    @parameterized.parameters((1000.0, 100.0), (0.125, 1e5), (4096.0, 1e-8))
    def test_weights(self, error, weight):
        loss = mean_error(full(4, error), "float16", [weight, 0.0, 0.0, 0.0])
        self.assert_rounded(loss, error * weight / 4, "float16")

    @parameterized.parameters(
        (70000, 1, "float16"),
        (70000, 69000, "float16"),
        (1000, 257, "bfloat16"),
    )
    def test_mask(self, count, valid, dtype):
        errors = full(count, 3.0) * (np.arange(count) < valid)
        self.assert_rounded(mean_error(errors, dtype, masked=True), 3.0, dtype)

    def test_mean_with_sample_weight(self):
        reduction = "mean_with_sample_weight"
        try:
            losses.Loss(reduction=reduction)
        except ValueError:
            self.skipTest("This release lacks the reduction.")
        loss = mean_error(
            full(100, 3.0), "float16", full(100, 1000.0), reduction=reduction
        )
        self.assert_rounded(loss, 3.0, "float16")

    def test_other_reductions_keep_their_dtype(self):
        for reduction, expected in (("sum", 6.0), (None, [[2.0, 4.0]])):
            loss = mean_error(
                full(2, 2.0), "float16", [1.0, 2.0], reduction=reduction
            )
            self.assert_rounded(loss, expected, "float16")

    @parameterized.parameters(False, True)
    def test_gradient(self, jit_compile):
        if backend.backend() != "tensorflow":
            self.skipTest("Uses a gradient tape.")

        @tf.function(jit_compile=jit_compile, autograph=False)
        def gradient(errors):
            with tf.GradientTape() as tape:
                tape.watch(errors)
                loss = mean_error(errors, "float16")
            return tape.gradient(loss, errors)

        actual = gradient(tf.ones(70000, "float16"))
        self.assert_rounded(actual, full(70000, 1 / 70000), "float16")


if __name__ == "__main__":
    absltest.main()
