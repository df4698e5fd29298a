"""Tests optimizers that update variables at some steps only, on replicas."""

import functools

import pytest
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import optimizers
from keras.src import testing
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.backend.tensorflow.replicas import optimizer_test_util as loop

ACCUMULATE = {"gradient_accumulation_steps": 2}
AVERAGE = {"use_ema": True, "ema_momentum": 0.5, "ema_overwrite_frequency": 2}


def setUpModule():
    util.split_cpu()


class ReplicaCondTest(testing.TestCase, parameterized.TestCase):
    def assert_as_one_device(self, make, replicas=2):
        parts = loop.gradients(5)
        util.assert_same(
            loop.apply(util.mirrored(replicas), make, parts),
            loop.apply(util.one_device(), make, parts),
        )

    @parameterized.parameters(1, 2)
    def test_accumulation(self, replicas):
        make = functools.partial(optimizers.SGD, 0.1, **ACCUMULATE)
        self.assert_as_one_device(make, replicas)

    def test_average_overwrites_the_weights(self):
        make = functools.partial(optimizers.SGD, 0.1, **AVERAGE)
        self.assert_as_one_device(make)

    @pytest.mark.slow
    def test_all_options_on_three_replicas(self):
        def make():
            inner = optimizers.AdamW(0.1, clipnorm=0.1, **ACCUMULATE, **AVERAGE)
            return optimizers.LossScaleOptimizer(inner, initial_scale=2.0)

        self.assert_as_one_device(make, 3)

    @pytest.mark.slow
    def test_fit(self):
        def case(strategy):
            with strategy.scope():
                model = util.dense_model()
                optimizer = optimizers.SGD(0.1, **ACCUMULATE, **AVERAGE)
                model.compile(optimizer, "mse")
            return util.fit(model, *util.arrays(40), batch_size=8)["weights"]

        util.assert_same(case(util.mirrored(2)), case(util.one_device()))


if __name__ == "__main__":
    absltest.main()
