"""Tests that half-precision losses are reduced in float32."""

import sys
import unittest

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

try:
    from tf_keras import losses
except ImportError:
    from keras import losses

utils = sys.modules[losses.Loss.__module__].losses_utils


def mean_error(errors, dtype, weights=None, mask=None, **kwargs):
    y_pred = tf.cast(errors, dtype)[:, None]
    loss = losses.MeanAbsoluteError(**kwargs)
    if mask is not None:
        if not hasattr(utils, "apply_valid_mask"):
            raise unittest.SkipTest("Before 2.10 a mask is only a weight.")
        # `fit` takes this step in 2.10, and the loss itself in later releases.
        weights = utils.apply_valid_mask(y_pred, weights, mask, loss.reduction)
    return loss(tf.zeros_like(y_pred), y_pred, weights)


class HalfPrecisionLossTest(tf.test.TestCase, parameterized.TestCase):
    def assert_rounded(self, actual, expected, dtype):
        self.assertEqual(actual.dtype, dtype)
        self.assertAllEqual(actual, tf.cast(expected, dtype))

    @parameterized.parameters(
        (4096, 30.0, tf.float16),
        (70000, 0.5, tf.float16),
        (257, 3.0, tf.bfloat16),
    )
    def test_large_sum_or_count(self, count, error, dtype):
        loss = mean_error(tf.fill([count], error), dtype)
        self.assert_rounded(loss, error, dtype)

    @parameterized.parameters((1000.0, 100.0), (0.125, 1e5))
    def test_weights(self, error, weight):
        loss = mean_error([error] * 4, tf.float16, [weight, 0.0, 0.0, 0.0])
        self.assert_rounded(loss, error * weight / 4, tf.float16)

    @parameterized.parameters(
        (70000, 1, tf.float16),
        (70000, 69000, tf.float16),
        (1000, 257, tf.bfloat16),
    )
    def test_mask(self, count, valid, dtype):
        mask = tf.range(count) < valid
        loss = mean_error(tf.where(mask, 3.0, 9.0), dtype, mask=mask)
        self.assert_rounded(loss, 3.0, dtype)

    @parameterized.parameters(([3.0, 0.0], None), ([3.0, 3.0], [True, False]))
    def test_other_reductions_keep_their_dtype(self, weights, mask):
        mask = None if mask is None else tf.constant(mask)
        weights = tf.constant(weights, tf.float16)
        for reduction, expected in (("sum", 6.0), ("none", [6.0, 0.0])):
            loss = mean_error(
                [2.0, 2.0], tf.float16, weights, mask, reduction=reduction
            )
            self.assert_rounded(loss, expected, tf.float16)

    def test_gradient(self):
        errors = tf.ones(70000, tf.float16)
        with tf.GradientTape() as tape:
            tape.watch(errors)
            loss = mean_error(errors, tf.float16)
        expected = np.full(70000, 1 / 70000, "float32")
        self.assert_rounded(tape.gradient(loss, errors), expected, tf.float16)


if __name__ == "__main__":
    tf.test.main()
