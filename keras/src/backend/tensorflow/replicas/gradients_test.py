"""Tests that an optimizer on replicas acts on the sum of their gradients."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import constraints
from keras.src import layers
from keras.src import models
from keras.src import optimizers
from keras.src import testing
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.backend.tensorflow.replicas import optimizer_test_util as loop
from keras.src.optimizers import lamb
from keras.src.utils import rng_utils

CLIPS = ("clipnorm", "global_clipnorm", "clipvalue")


def setUpModule():
    util.split_cpu()


def sgd(**kwargs):
    return functools.partial(optimizers.SGD, 0.1, **kwargs)


class SummedGradientsTest(testing.TestCase, parameterized.TestCase):
    def assert_as_one_device(self, make, replicas=2, **kwargs):
        parts = loop.gradients(3)
        util.assert_same(
            loop.apply(util.mirrored(replicas), make, parts, **kwargs),
            loop.apply(util.one_device(), make, parts, **kwargs),
        )

    @parameterized.parameters(*CLIPS)
    def test_clipping(self, option):
        self.assert_as_one_device(sgd(**{option: 1.0}))

    def test_eager_clipping_on_three_replicas(self):
        self.assert_as_one_device(sgd(clipnorm=1.0), 3, compiled=False)

    def test_accumulated_gradients_are_clipped(self):
        make = sgd(gradient_accumulation_steps=2, clipnorm=1.0)
        self.assert_as_one_device(make, compiled=False)

    def test_tensor_that_replicas_share_counts_for_each(self):
        shared = [tf.ones((3, 2)), tf.ones(2)]
        result = loop.apply(
            util.mirrored(2),
            sgd(clipnorm=99.0),
            loop.gradients(1),
            prepare=lambda _: shared,
            compiled=False,
        )
        self.assertAllClose(result["weights"][1], [0.8, 0.8])

    def test_missing_gradient(self):
        with self.assertWarnsRegex(UserWarning, "Gradients do not exist"):
            self.assert_as_one_device(
                sgd(clipnorm=1.0), prepare=lambda g: [g, None], compiled=False
            )

    def test_gradients_are_summed_once(self):
        sums = []

        class Counting(optimizers.SGD):
            def _all_reduce_sum_gradients(self, grads_and_vars):
                sums.append(len(grads_and_vars))
                return super()._all_reduce_sum_gradients(grads_and_vars)

        make = functools.partial(Counting, clipnorm=1.0)
        loop.apply(util.mirrored(2), make, loop.gradients(1), compiled=False)
        self.assertEqual(sums, [2, 2])  # Two gradients on each replica.

    def test_summing_and_clipping_by_hand_stays_right(self):
        def by_hand(gradient):
            context = tf.distribute.get_replica_context()
            total = context.all_reduce("SUM", [gradient, gradient[0]])
            clipped, _ = tf.clip_by_global_norm(total, 1.0)
            return [g / context.num_replicas_in_sync for g in clipped]

        parts = loop.gradients(2)
        util.assert_same(
            loop.apply(util.mirrored(2), sgd(), parts, by_hand),
            loop.apply(util.one_device(), sgd(global_clipnorm=1.0), parts),
        )

    def test_next_optimizer_in_the_step_sums_its_own(self):
        class Pair(optimizers.SGD):
            def build(self, variables):
                self.clipping = optimizers.SGD(0.1, clipnorm=1.0)
                self.clipping.build(variables)
                super().build(variables)

            def apply(self, grads, variables):
                self.clipping.apply(grads, variables)
                super().apply(grads, variables)

        self.assert_as_one_device(Pair, compiled=False)

    @parameterized.parameters(optimizers.AdamW, optimizers.Nadam, lamb.Lamb)
    @pytest.mark.slow
    def test_with_decay_average_and_loss_scale(self, cls):
        make = functools.partial(
            cls,
            0.1,
            global_clipnorm=1.0,
            weight_decay=0.1,
            use_ema=True,
            loss_scale_factor=4.0,
        )
        self.assert_as_one_device(make)

    @parameterized.parameters(*CLIPS)
    @pytest.mark.slow
    def test_fit_with_sparse_gradients(self, option):
        def case(strategy):
            with strategy.scope():
                rng_utils.set_random_seed(0)
                norm = constraints.MaxNorm(0.5)
                model = models.Sequential(
                    [
                        layers.Input((3,), dtype="int32"),
                        layers.Embedding(5, 2),
                        layers.Flatten(),
                        layers.Dense(2, kernel_constraint=norm),
                    ]
                )
                model.compile(sgd(momentum=0.5, **{option: 0.05})(), "mse")
            tokens = np.random.RandomState(0).randint(5, size=(16, 3))
            model.fit(tokens, util.arrays(16)[1], 8, shuffle=False, verbose=0)
            return model.get_weights()

        util.assert_same(case(util.mirrored(2)), case(util.one_device()))


if __name__ == "__main__":
    absltest.main()
