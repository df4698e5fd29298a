"""Tests that one seed gives the same values in every mode and on replicas."""

import contextlib
import functools
import inspect
import itertools
import math
import os
import runpy
import sys
import warnings
from unittest import mock

import numpy as np
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import initializers
from keras.src import layers
from keras.src import models
from keras.src import ops
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.random import random
from keras.src.random.seed_generator import SeedGenerator
from keras.src.utils import rng_utils

MODULE = "keras.src.backend.tensorflow.invariant.switch"
FLOATS = ("float16", "bfloat16", "float32", "float64")
BITS = "StatelessRandomUniformFullIntV2"
ROUNDING = dict(zip(FLOATS, (1e-3, 8e-3, 2e-6, 1e-12)))


def setUpModule():
    util.split_cpu()


def switch(on=True):
    """Does what the environment variable does at import."""
    if MODULE not in sys.modules:
        return contextlib.nullcontext()
    return mock.patch.multiple(MODULE, ENABLED=on, _warned=set())


@contextlib.contextmanager
def recorded_warnings():
    messages = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield messages
    texts = (str(warning.message) for warning in caught)
    messages += [text for text in texts if "INVARIANT" in text]


def function(fn, **kwargs):
    return tf.function(fn, autograph=False, **kwargs)


class Draw(layers.Layer):
    """Returns `draw(x, seed)`, in any mode."""

    def __init__(self, draw):
        super().__init__()
        self.draw = draw
        self.seed = SeedGenerator(1)

    def call(self, x):
        return self.draw(x, self.seed)


def every_draw(x, seed, dtypes=("float32",)):
    """Rows of 3 and 5 values, so that replicas start inside a block."""
    shape = ops.shape(x)
    drawn = {
        "randint": random.randint(shape, -3, 1000, seed=seed),
        "wide": random.randint(shape, -(2**62), 2**62 + 9, "int64", seed),
        "categorical": random.categorical(x, 5, seed=seed),
        "columns": random.shuffle(x, 1, seed),
        "integer_seed": random.dropout(x, 0.5, seed=3) == 0,
        "shared": random.dropout(x, 0.5, (1, 3), seed) == 0,
        "coin": x * 0 + random.uniform((), seed=seed),
    }
    for dtype in dtypes:
        drawn[dtype] = [
            random.uniform(shape, -1, 0.3, dtype, seed),
            random.normal(shape, 0.1, 0.3, dtype, seed),
            random.truncated_normal(shape, 0.1, 0.3, dtype, seed),
            random.dropout(tf.cast(x, dtype), 0.3, seed=seed),
        ]
    return drawn


def sequence_layers(x):
    x = layers.MultiHeadAttention(2, 3, dropout=0.3)(x, x)
    for layer in (
        layers.SpatialDropout1D(0.3),
        layers.GaussianNoise(0.1),
        layers.GaussianDropout(0.1),
        layers.AlphaDropout(0.1),
        layers.GRU(5, dropout=0.3, recurrent_dropout=0.3),
    ):
        x = layer(x)
    return x


def augmentations():
    """Those of this release that draw per example, or once for a batch."""
    values = {
        "factor": 0.5,
        "value_range": (0, 1),
        "height": 4,
        "width": 4,
        **dict.fromkeys(("height_factor", "x_factor", "hue_factor"), 0.3),
        **dict.fromkeys(("width_factor", "threshold_factor"), (0.1, 0.4)),
    }
    for name in dir(layers):
        if name.startswith("Random") or name == "Solarization":
            kind = getattr(layers, name)
            taken = inspect.signature(kind.__init__).parameters
            arguments = {k: v for k, v in values.items() if k in taken}
            if name == "RandomPosterization":
                arguments["factor"] = (2, 6)
            yield name, functools.partial(kind, **arguments)


@contextlib.contextmanager
def recorded_bits():
    raw, drawn = getattr(tf.raw_ops, BITS), []

    def record(**kwargs):
        drawn.append(raw(**kwargs))
        return drawn[-1]

    with mock.patch.object(tf.raw_ops, BITS, record):
        yield drawn


def assert_same_draws(actual, expected):
    for name, value in expected.items():
        if name in FLOATS:
            pair = [np.array(v, "float64") for v in (actual[name], value)]
            util.assert_same(*pair, ROUNDING[name])
            np.testing.assert_array_equal(pair[0][3] == 0, pair[1][3] == 0)
        else:
            np.testing.assert_array_equal(actual[name], value, name)


def rows(count, *shape):
    values = np.random.RandomState(0).rand(count, *shape)
    return values.astype("float32")


def on_replicas(strategy, layer, x, sizes, wrap=lambda step: step):
    """A custom loop's outputs for `x`, split into parts of those `sizes`."""
    run = wrap(lambda part: strategy.run(layer, (part,)))
    outputs = []
    for split in sizes:
        parts = tf.split(x, split)
        batch = strategy.experimental_distribute_values_from_function(
            lambda replica, parts=parts: parts[replica.replica_id_in_sync_group]
        )
        local = strategy.experimental_local_results(run(batch))
        outputs.append(
            tf.nest.map_structure(lambda *v: tf.concat(v, 0).numpy(), *local)
        )
    return outputs


def with_unknown_rows(step):
    """One trace for all batches."""
    traces = []

    def run(batch):
        if not traces:
            spec = tf.type_spec_from_value(batch)
            general = tf.TensorSpec((None, *batch.values[0].shape[1:]))
            spec = type(spec)(*[general] * len(batch.values))
            traces.append(function(step).get_concrete_function(spec))
        return traces[0](batch)

    return run


class SwitchedOn(parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.enter_context(switch())


class ModesTest(SwitchedOn):
    def test_every_draw_in_every_dtype(self):
        def draw(x, seed):
            drawn = every_draw(x, seed, FLOATS)
            return {**drawn, "order": random.shuffle(x, seed=seed)}

        x = tf.constant(rows(333, 3))
        spec = [tf.TensorSpec((None, 3))]
        compiled = function(Draw(draw), input_signature=spec, jit_compile=True)
        expected = Draw(draw)(x)
        assert_same_draws(compiled(x), expected)
        assert_same_draws(function(Draw(draw))(x), expected)

    def test_layers(self):
        def outputs(wrap):
            rng_utils.set_random_seed(0)
            inputs = layers.Input((4, 3))
            model = models.Model(inputs, sequence_layers(inputs))
            return wrap(lambda x: model(x, training=True))(rows(7, 4, 3))

        compiled = outputs(functools.partial(function, jit_compile=True))
        util.assert_same(compiled, outputs(lambda fn: fn))

    def test_shapes_that_depend_on_values(self):
        def draw(x):
            x = tf.boolean_mask(x, x[0, :, 0] > 0.5, axis=1)
            return tf.reduce_sum(random.dropout(x, 0.5, seed=1), axis=1)

        x = tf.constant(rows(2, 9, 3))
        util.assert_same(function(draw, jit_compile=True)(x), draw(x))

    def test_normal_values_agree_in_the_tails(self):
        def draw():
            return random.normal([10**6], seed=1)

        compiled = function(draw, jit_compile=True)
        np.testing.assert_allclose(compiled(), draw(), rtol=0, atol=2e-6)

    def test_initializers(self):
        def draw():
            kinds = "GlorotUniform", "HeNormal", "RandomNormal", "Orthogonal"
            return [getattr(initializers, k)(seed=1)((5, 3)) for k in kinds]

        util.assert_same(function(draw, jit_compile=True)(), draw())


class ReplicasTest(SwitchedOn):
    def assert_like_one_device(self, make, x, sizes, wrap=lambda step: step):
        strategy = util.mirrored(len(sizes[0]))
        with strategy.scope():
            rng_utils.set_random_seed(0)
            layer = make()
        rng_utils.set_random_seed(0)
        alone = make()
        with recorded_warnings() as messages:
            drawn = on_replicas(strategy, layer, x, sizes, wrap)
        self.assertEqual(messages, [])
        for step in drawn:
            expected = tf.nest.map_structure(np.array, alone(x))
            if isinstance(step, dict):
                assert_same_draws(step, expected)
            else:
                util.assert_same(step, expected)

    def test_every_draw_in_a_custom_loop(self):
        make = functools.partial(Draw, every_draw)
        sizes = [(2, 5, 4), (0, 11, 0), (5, 0, 6)]
        self.assert_like_one_device(make, rows(11, 3), sizes, with_unknown_rows)

    def test_every_dtype_in_an_eager_loop(self):
        draw = functools.partial(every_draw, dtypes=FLOATS)
        self.assert_like_one_device(lambda: Draw(draw), rows(11, 3), [(5, 6)])

    def test_layers(self):
        def make():
            inputs = layers.Input((4, 3))
            model = models.Model(inputs, sequence_layers(inputs))
            return functools.partial(model, training=True)

        self.assert_like_one_device(make, rows(7, 4, 3), [(6, 1)])

    def test_image_augmentations(self):
        x, changed = rows(7, 8, 8, 3), []
        for name, kind in augmentations():

            def make(kind=kind):
                return functools.partial(kind(seed=1), training=True)

            with self.subTest(name):
                self.assert_like_one_device(make, x, [(4, 3)])
            changed.append(not np.array_equal(make()(x), x))
        self.assertGreater(sum(changed), 12)

    def test_elastic_transform(self):
        if not hasattr(ops.image, "elastic_transform"):
            self.skipTest("Keras has no `elastic_transform` before 3.10.")

        def draw(x, seed):
            return ops.image.elastic_transform(x, 2.0, 1.0, seed=seed)

        self.assert_like_one_device(
            lambda: Draw(draw), rows(3, 7, 7, 1), [(2, 1)]
        )

    def test_several_rows_for_an_example(self):
        def draw(x, seed):
            flat = random.dropout(tf.reshape(x, [-1, 5]), 0.5, seed=seed)
            return tf.reshape(flat, tf.shape(x))

        self.assert_like_one_device(
            lambda: Draw(draw), rows(7, 3, 5), [(4, 3)], function
        )

    def test_draw_before_any_layer(self):
        def make():
            seed = SeedGenerator(1)
            return lambda x: random.dropout(x, 0.5, seed=seed)

        self.assert_like_one_device(make, rows(7, 5), [(4, 3), (1, 6)])

    def test_draw_of_a_static_shape_after_a_layer(self):
        def make():
            seed, layer = SeedGenerator(1), layers.ReLU()
            return lambda x: layer(x) + random.normal(x.shape, seed=seed)

        self.assert_like_one_device(make, rows(7, 5), [(4, 3)], function)

    def test_a_replica_draws_its_own_part_and_one_more_block(self):
        strategy = util.mirrored(3)
        with strategy.scope():
            layer = Draw(lambda x, seed: random.dropout(x, 0.5, seed=seed))
        with recorded_bits() as drawn:
            on_replicas(strategy, layer, rows(30, 5), [(10, 10, 10)])
        self.assertEqual([np.size(part) for part in drawn], [50, 54, 54])

    def test_compiled_selection_of_all_rows(self):
        def draw(x):
            x = tf.boolean_mask(x, x[:, 0] >= 0)
            return tf.reduce_sum(random.dropout(x, 0.5, seed=1), axis=1)

        compiled = function(draw, jit_compile=True)
        self.assert_like_one_device(
            lambda: Draw(lambda x, _: compiled(x)), rows(7, 3), [(4, 3)]
        )

    def test_compiled_function_follows_the_rows_of_each_step(self):
        def make():
            def draw(x):
                return random.dropout(x, 0.5, seed=layer.seed)

            compiled = function(draw, jit_compile=True)
            layer = Draw(lambda x, _: compiled(x))
            return layer

        # The second replica uses one trace at different places.
        sizes = [(3, 2, 2), (0, 2, 5)]
        self.assert_like_one_device(make, rows(7, 5), sizes)

    def test_replicas_without_a_common_array_share_no_bits(self):
        strategy = util.mirrored(3)
        for shapes, draw in [
            # Padded to different lengths.
            ([(2, 40), (2, 10), (2, 10)], lambda x: x),
            # Selected rows.
            ([(9, 4), (3, 4), (3, 4)], lambda x: x[1:]),
        ]:
            with strategy.scope():
                layer = Draw(
                    lambda x, seed, draw=draw: random.dropout(
                        draw(x), 0.5, seed=seed
                    )
                )
            batch = strategy.experimental_distribute_values_from_function(
                lambda r, s=shapes: tf.ones(s[r.replica_id_in_sync_group])
            )
            with recorded_bits() as drawn, recorded_warnings():
                strategy.run(layer, (batch,))
            self.assertLen(drawn, 3)
            # The last block of each is spare.
            words = np.concatenate([np.ravel(part)[:-4] for part in drawn])
            self.assertLen(set(words), len(words))


def normal_cdf(z):
    return tf.math.erfc(-tf.cast(z, "float64") / math.sqrt(2)).numpy() / 2


class QualityTest(SwitchedOn):
    """Each bound is 4.5 standard errors, or as unlikely."""

    def assert_mean(self, values, mean, variance):
        error = abs(np.mean(values, dtype="float64") - mean)
        self.assertLess(error, 4.5 * math.sqrt(variance / np.size(values)))

    def assert_uniform(self, values, step=0):
        """The test of Kolmogorov and Smirnov, for values on a grid."""
        count = len(values)
        gap = np.sort(np.array(values, "float64")) - np.arange(count) / count
        self.assertLess(abs(gap).max(), 2.5 / math.sqrt(count) + step)

    @parameterized.parameters(*FLOATS)
    def test_floats(self, dtype):
        def draw(fn):
            values = fn([200_000], dtype=dtype, seed=1)
            self.assertEqual(values.dtype, dtype)
            return tf.cast(values, "float64").numpy()

        step = {"float16": 2**-10, "bfloat16": 2**-7}.get(dtype, 0)
        u, z = draw(random.uniform), draw(random.normal)
        self.assertTrue(u.min() >= 0 and u.max() < 1)
        self.assert_uniform(u, step)
        self.assert_uniform(normal_cdf(z), step / 4)
        t, cut = draw(random.truncated_normal), normal_cdf(-2.0)
        self.assertLessEqual(abs(t).max(), 2)
        self.assert_uniform((normal_cdf(t) - cut) / (1 - 2 * cut), step / 4)
        kept = random.dropout(tf.ones(200_000, dtype), 0.001, seed=1) != 0
        self.assert_mean(kept, 0.999, 0.001)

    def test_moments_and_tails_of_normal(self):
        z = random.normal([4_000_000], seed=2).numpy().astype("float64")
        self.assert_mean(z, 0, 1)
        self.assert_mean(z * z, 1, 2)
        self.assert_mean(z * z * z, 0, 15)
        self.assert_mean(np.square(z * z), 3, 96)
        for sign, bound in itertools.product((1, -1), (3.0, 4.0)):
            share = normal_cdf(-bound)
            self.assert_mean(sign * z > bound, share, share)

    @parameterized.parameters(0, 2**32 - 1)
    def test_extreme_bits(self, word):
        def constant(shape, dtype, **_):
            return tf.fill(shape, tf.constant(word, dtype))

        with mock.patch.object(tf.raw_ops, BITS, constant):
            self.assertBetween(abs(random.normal((), seed=1)), 5.2, 5.4)
            t = random.truncated_normal((), seed=1)
            self.assertBetween(abs(t), 1.9999, 2)
            self.assertLess(random.uniform((), 1, 2, seed=1), 2)

    def test_integers(self):
        drawn = random.randint([70_000], -2, 5, "int8", seed=1).numpy()
        self.assertEqual((drawn.dtype, *set(drawn + 2)), ("int8", *range(7)))
        for value in range(-2, 5):
            self.assert_mean(drawn == value, 1 / 7, 6 / 49)
        shares = np.array([0, 0.2, 0.001, 0, 0.799, 0])
        logits = tf.math.log([shares]) + 800
        drawn = random.categorical(logits, 100_000, seed=1).numpy()
        for value, share in enumerate(shares):
            self.assert_mean(drawn == value, share, share * (1 - share) + 1e-20)
        orders = [
            tuple(random.shuffle(tf.range(3), seed=seed).numpy())
            for seed in range(300)
        ]
        for order in itertools.permutations(range(3)):
            self.assert_mean([o == order for o in orders], 1 / 6, 5 / 36)

    def test_steps_layers_seeds_and_replicas_are_independent(self):
        strategy, size, draws = util.mirrored(2), 20_000, []
        for seed in (0, 1, 2, 2**32):
            with strategy.scope():
                layer = Draw(
                    lambda x, seed: random.normal(
                        x.shape, dtype="float64", seed=seed
                    )
                )
            layer.seed.state.assign([seed, 0])
            x = tf.zeros((2, size))
            for step in on_replicas(strategy, layer, x, [(1, 1)] * 3):
                draws.extend(step)
        # Draws that shared a counter, at any shift, would share a value.
        self.assertLen(np.unique(draws), 24 * size)
        draws = np.array(draws)
        for values in (draws, draws**2):
            neighbours = np.concatenate([values[:, 1:], values[:1, :-1]])
            off_diagonal = np.corrcoef(neighbours) - np.eye(25)
            self.assertLess(abs(off_diagonal).max(), 5 / math.sqrt(size))


class LimitsTest(SwitchedOn):
    @parameterized.parameters(
        ("gamma", lambda x, s: random.gamma(x.shape, 1.0, seed=s)),
        ("beta", lambda x, s: random.beta(x.shape, 1.0, 1.0, seed=s)),
        ("binomial", lambda x, s: random.binomial(x.shape, 3.0, 0.5, seed=s)),
        ("shuffle", lambda x, s: random.shuffle(x, seed=s)),
        ("SeedGenerator", lambda x, s: random.normal(x.shape)),
        ("first dimension", lambda x, s: random.dropout(x[:1], 0.5, seed=s)),
        ("MixUp", None),
        ("CutMix", None),
        ("AugMix", None),
        ("RandAugment", None),
    )
    def test_warns_once_and_only_on_replicas(self, name, draw):
        if not draw and not hasattr(layers, name):
            self.skipTest(f"This release has no `{name}`.")

        def make():
            layer = Draw(draw) if draw else getattr(layers, name)()
            if name in ("AugMix", "RandAugment"):  # Applying them is slow.
                layer.transform_images = lambda images, *_, **__: images
            return functools.partial(layer, training=True)

        strategy, x = util.mirrored(2), rows(8, 2, 2, 3)
        with recorded_warnings() as messages:
            make()(x)
        self.assertEqual(messages, [])
        with strategy.scope():
            layer = make()
        with recorded_warnings() as messages:
            on_replicas(strategy, layer, x, [(4, 4)] * 2)
        self.assertLen(messages, 1)
        self.assertIn(name, messages[0])

    def test_rejection_warns_under_xla(self):
        draw = functools.partial(random.gamma, [2], 1.0, seed=1)
        with self.assertWarnsRegex(UserWarning, "gamma"):
            function(draw, jit_compile=True).get_concrete_function()

    def test_a_function_around_all_layers_warns_and_takes_even_rows(self):
        def make():
            return Draw(lambda x, seed: random.dropout(x, 0.5, seed=seed))

        strategy, x = util.mirrored(2), rows(6, 5)
        with strategy.scope():
            nested = function(make())
        with self.assertWarnsRegex(UserWarning, "uneven batch"):
            (drawn,) = on_replicas(strategy, lambda x: nested(x), x, [(3, 3)])
        util.assert_same(drawn, make()(x).numpy())

    @parameterized.parameters(
        ("rate", lambda: random.dropout([1.0], 1.5, seed=1)),
        ("floating", lambda: random.dropout([1], 0.5, seed=1)),
        ("dtype", lambda: random.normal([1], dtype="int32", seed=1)),
        ("minval < maxval", lambda: random.randint([1], 3, 3, seed=1)),
        ("-1", lambda: random.normal([-1, -1], seed=1)),
        ("[sS]hape", lambda: random.categorical([1.0], 1, seed=1)),
        ("seed", lambda: random.normal([1], seed="1")),
    )
    def test_bad_arguments(self, message, draw):
        errors = ValueError, tf.errors.InvalidArgumentError
        with self.assertRaisesRegex(errors, message):
            draw()


class SwitchTest(parameterized.TestCase):
    def test_the_environment_variable(self):
        def enabled(value):
            with mock.patch.dict(os.environ, KERAS_INVARIANT_RANDOM=value):
                return runpy.run_path(sys.modules[MODULE].__file__)["ENABLED"]

        self.assertEqual([*map(enabled, ("", "0", "1"))], [False, False, True])
        with self.assertRaisesRegex(ValueError, "0 or 1.*=yes"):
            enabled("yes")

    def test_off_keeps_tensorflows_streams(self):
        x, seed, same = rows(4, 3), [7, 0], np.testing.assert_array_equal
        with switch(False):
            for name in ("uniform", "normal", "truncated_normal"):
                stock = getattr(tf.random, f"stateless_{name}")([9], seed)
                same(getattr(random, name)([9], seed=7), stock)
            stock = tf.random.stateless_uniform([9], seed, 0, 99, "int32")
            same(random.randint([9], 0, 99, seed=7), stock)
            stock = tf.random.stateless_categorical(x, 9, seed)
            same(random.categorical(x, 9, seed=7), stock)
            stock = tf.nn.experimental.stateless_dropout(x, 0.5, seed)
            same(random.dropout(x, 0.5, seed=7), stock)
            order = np.argsort(tf.random.stateless_uniform([4], seed))
            same(random.shuffle(x, seed=7), x[order])


if __name__ == "__main__":
    absltest.main()
