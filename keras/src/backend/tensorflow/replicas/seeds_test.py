"""Tests which random values differ between replicas, and which do not."""

import itertools
import warnings

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import initializers
from keras.src import layers
from keras.src import models
from keras.src import ops
from keras.src import testing
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.random import random
from keras.src.random.seed_generator import SeedGenerator
from keras.src.utils import rng_utils

X = np.ones((4, 5, 6), "float32")


def setUpModule():
    util.split_cpu()


class Draw(layers.Layer):
    """Returns `draw(self, x)`."""

    def __init__(self, draw):
        super().__init__()
        self.draw = draw
        self.seed = SeedGenerator(1)
        self.kernel = self.add_weight(shape=(5, 6), initializer="ones")

    def call(self, x, training=None):
        return self.draw(self, x)


def outputs(strategy, make_layer, mode="eager"):
    """Each replica's outputs of two calls on the same rows, and the state."""
    with strategy.scope():
        strategy = tf.distribute.get_strategy()
        layer = make_layer()
        layer.build(X.shape)
        layer.built = True

    def step(x):
        results = strategy.run(lambda: layer(x, training=True))
        return strategy.experimental_local_results(results)

    if mode != "eager":
        rows = len(X) if mode == "static" else None
        spec = tf.TensorSpec((rows, *X.shape[1:]))
        step = tf.function(step, [spec], autograph=False)
    calls = [step(tf.constant(X)) for _ in range(2)]
    return np.stack(calls, 1), [v.numpy() for v in layer.variables]


def shaped(fn, *args):
    return lambda: Draw(lambda on, x: fn(ops.shape(x), *args, seed=on.seed))


PER_EXAMPLE = {
    "dropout": lambda: layers.Dropout(0.5, seed=1),
    "spatial_dropout": lambda: layers.SpatialDropout1D(0.5, seed=1),
    "gaussian_noise": lambda: layers.GaussianNoise(1.0, seed=1),
    "gaussian_dropout": lambda: layers.GaussianDropout(0.5, seed=1),
    "alpha_dropout": lambda: layers.AlphaDropout(0.5, seed=1),
    "randint": shaped(random.randint, 0, 9),
    "truncated_normal": shaped(random.truncated_normal),
    "gamma": shaped(random.gamma, 1.0),
    "binomial": shaped(random.binomial, 9.0, 0.5),
    "beta": shaped(random.beta, 1.0, 1.0),
    "categorical": lambda: Draw(
        lambda on, x: random.categorical(x[:, 0], 9, seed=on.seed)
    ),
}
PER_BATCH = {
    "coin": lambda on, x: random.uniform((), seed=on.seed),
    "weight_noise": lambda on, x: random.normal(on.kernel.shape, seed=on.seed),
    "weight_noise_by_tensor": lambda on, x: random.normal(
        [tf.shape(on.kernel)[0]], seed=on.seed
    ),
    "weight_dropout": lambda on, x: random.dropout(
        on.kernel, 0.5, seed=on.seed
    ),
    "broadcast_dropout": lambda on, x: random.dropout(
        x, 0.5, (1, 5, 6), seed=on.seed
    ),
    "lower_rank_dropout": lambda on, x: random.dropout(
        x, 0.5, (5, 6), seed=on.seed
    ),
    "integer_seed": lambda on, x: random.normal(ops.shape(x), seed=1),
    "initializer": lambda on, x: initializers.HeNormal(on.seed)((5, 6)),
}


class ReplicaSeedsTest(testing.TestCase, parameterized.TestCase):
    def assert_independent(self, make_layer, mode="eager", replicas=2):
        drawn, state = outputs(util.mirrored(replicas), make_layer, mode)
        alone, state_alone = outputs(util.one_device(), make_layer, mode)
        every_draw = [call for replica in drawn for call in replica]
        for a, b in itertools.combinations(every_draw, 2):
            self.assertFalse(np.array_equal(a, b), "Two draws are the same.")
        util.assert_same([drawn[0], state], [alone[0], state_alone])

    @parameterized.parameters(*PER_EXAMPLE)
    def test_draws_per_example_differ(self, name):
        self.assert_independent(PER_EXAMPLE[name])

    @parameterized.product(
        name=["dropout", "gaussian_noise"], mode=["static", "dynamic"]
    )
    def test_in_a_function_on_three_replicas(self, name, mode):
        self.assert_independent(PER_EXAMPLE[name], mode, 3)

    @parameterized.parameters(False, True)
    def test_in_a_nested_function(self, jit_compile):
        def make():
            draw = tf.function(
                lambda x: random.dropout(x, 0.5, seed=layer.seed),
                autograph=False,
                jit_compile=jit_compile,
            )
            layer = Draw(lambda _, x: draw(x))
            return layer

        self.assert_independent(make, "dynamic")

    @parameterized.product(name=list(PER_BATCH), mode=["eager", "dynamic"])
    def test_draws_per_batch_are_those_of_one_device(self, name, mode):
        def make():
            return Draw(PER_BATCH[name])

        drawn, _ = outputs(util.mirrored(2), make, mode)
        (alone,), _ = outputs(util.one_device(), make)
        util.assert_same(list(drawn), [alone, alone])

    def test_trace_of_one_device_runs_on_replicas_without_a_warning(self):
        model = util.dense_model(
            layers.Dropout(0.5), layers.BatchNormalization()
        )
        traced = tf.function(
            lambda x: model(x, training=True), autograph=False
        ).get_concrete_function(tf.TensorSpec((None, 4)))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            util.mirrored(2).run(lambda: traced(tf.ones((2, 4))))
        self.assertEqual([w for w in caught if "replica" in str(w.message)], [])

    def test_layers_with_consecutive_seeds_share_no_mask(self):
        first, second = (
            outputs(util.mirrored(2), lambda s=s: layers.Dropout(0.5, seed=s))[
                0
            ]
            for s in (1, 2)
        )
        self.assertFalse(np.array_equal(first[1], second[0]))

    def test_weights_made_on_replicas_are_the_same(self):
        strategy = util.mirrored(2)
        with strategy.scope():
            initializer = initializers.HeNormal(SeedGenerator(1))
            layer = layers.Dense(2, kernel_initializer=initializer)
        # As many rows as the kernel has.
        results = strategy.run(lambda: layer(tf.ones((4, 4))))
        self.assertAllClose(*strategy.experimental_local_results(results))

    @pytest.mark.slow
    def test_dropout_inside_other_layers(self):
        class Attend(layers.MultiHeadAttention):
            def build(self, query_shape):
                super().build(query_shape, query_shape)

            def call(self, query, training=None):
                query = query * tf.range(5.0)[:, None]
                return super().call(query, query, training=training)

        def seeded(make):
            rng_utils.set_random_seed(0)
            return make()

        for make in (
            lambda: layers.GRU(3, dropout=0.5, seed=1),
            lambda: Attend(1, 2, dropout=0.5, seed=1),
            lambda: models.Sequential(
                [
                    layers.Reshape((5, 6, 1)),
                    layers.RandomBrightness(0.1, (0, 9), seed=1),
                ]
            ),
        ):
            self.assert_independent(lambda m=make: seeded(m), "dynamic")


if __name__ == "__main__":
    absltest.main()
