"""Tests `LossScaleOptimizer` on replicas."""

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import optimizers
from keras.src import testing
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.backend.tensorflow.replicas import optimizer_test_util as loop


def setUpModule():
    util.split_cpu()


def scaled(inner=optimizers.SGD, **kwargs):
    return lambda: optimizers.LossScaleOptimizer(
        inner(0.1, **kwargs), initial_scale=4.0, dynamic_growth_steps=2
    )


class OverflowTest(testing.TestCase, parameterized.TestCase):
    def assert_as_one_device(self, make, parts, replicas=2, **kwargs):
        actual = loop.apply(util.mirrored(replicas), make, parts, **kwargs)
        expected = loop.apply(util.one_device(), make, parts, **kwargs)
        util.assert_same(actual, expected)

    def test_last_replica_overflows(self):
        parts = loop.gradients()
        parts[1, -1, 2, 0] = np.inf
        self.assert_as_one_device(scaled(), parts)

    @parameterized.parameters(0, 2, 5)
    def test_any_of_three_replicas_overflows(self, part):
        parts = loop.gradients(2)
        parts[0, part, 2, 0] = np.nan
        self.assert_as_one_device(scaled(), parts, 3, compiled=False)

    def test_only_the_sum_overflows(self):
        parts = loop.gradients(2)
        parts[0, [0, -1], 2, 0] = 3e38
        self.assert_as_one_device(scaled(), parts, compiled=False)

    def test_missing_gradient(self):
        with self.assertWarnsRegex(UserWarning, "Gradients do not exist"):
            self.assert_as_one_device(
                scaled(),
                loop.gradients(1),
                prepare=lambda g: [None, g[0]],
                compiled=False,
            )

    def test_averaging_by_hand_stays_right(self):
        def by_hand(gradient):
            context = tf.distribute.get_replica_context()
            return context.all_reduce("MEAN", [gradient, gradient[0]])

        parts = loop.gradients(2)
        parts[0, -1, 2, 0] = np.inf
        self.assert_as_one_device(
            scaled(), parts, prepare=by_hand, compiled=False
        )

    @pytest.mark.slow
    def test_inner_optimizer_that_clips(self):
        parts = loop.gradients()
        parts[1, -1, 2, 0] = np.inf
        self.assert_as_one_device(scaled(optimizers.Adam, clipnorm=0.5), parts)


if __name__ == "__main__":
    absltest.main()
