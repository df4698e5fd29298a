"""Tests layers whose `build` is first reached from a trace."""

import numpy as np
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import layers
from keras.src import models
from keras.src.backend.tensorflow.compiled_call import layers_test_util as util
from keras.src.backend.tensorflow.compiled_call.layers_test_util import X
from keras.src.backend.tensorflow.compiled_call.layers_test_util import wrap
from keras.src.utils import rng_utils

MODES = ({"compiled": False}, {}, {"jit_compile": True})


class KeepsTensor(layers.Layer):
    def build(self, input_shape):
        self.scale = tf.range(input_shape[-1], dtype="float32")

    def call(self, x):
        return x * self.scale


class ReadsValue(layers.Layer):
    def build(self, input_shape):
        ones = self.add_weight(shape=input_shape[-1:], initializer="ones")
        self.scale = np.cumsum(tf.convert_to_tensor(ones).numpy()) - 1

    def call(self, x):
        return x * self.scale


class Assigns(layers.Layer):
    def build(self, input_shape):
        self.scale = self.add_weight(shape=(3,), initializer="zeros")
        self.scale.assign([0.0, 1.0, 2.0])

    def call(self, x):
        return x * self.scale


class BuildScopeTest(util.TestCase):
    @parameterized.product(cls=[KeepsTensor, ReadsValue, Assigns], mode=MODES)
    def test_build_runs_as_in_a_direct_call(self, cls, mode):
        model = wrap(cls(), **mode)
        with self.assert_no_warning():
            self.assertAllClose(model(X), X * [0, 1, 2])
            self.assertAllClose(model(X[:2]), X[:2] * [0, 1, 2])

    @parameterized.product(cls=[KeepsTensor, ReadsValue], mode=MODES[:2])
    def test_in_a_functional_model(self, cls, mode):
        model = models.Sequential([layers.Input((3,)), wrap(cls(), **mode)])
        self.assertAllClose(model(X), X * [0, 1, 2])

    @parameterized.parameters(*MODES[:2])
    def test_normalization_with_given_statistics(self, **mode):
        norm = layers.Normalization(None, mean=1.0, variance=4.0)
        model = wrap(norm, **mode)
        self.assertAllClose(model(X), (X - 1) / 2)
        self.assertAllClose(model(X[:2]), (X[:2] - 1) / 2)

    @parameterized.parameters(False, True)
    def test_stateful_rnn(self, jit_compile):
        def outputs(wrapper):
            rng_utils.set_random_seed(1)
            model = wrapper(layers.SimpleRNN(2, stateful=True))
            return [model(X[..., None]) for _ in range(2)]

        expected = outputs(lambda layer: layer)
        self.assertNotAllClose(*expected)
        got = outputs(lambda layer: wrap(layer, jit_compile=jit_compile))
        self.assertAllClose(got, expected, atol=1e-5)

    def test_layer_first_reached_in_a_later_trace(self):
        class Net(models.Model):
            def __init__(self):
                super().__init__()
                self.extra = wrap(Assigns(), layers.Dense(1), compiled=False)

            @tf.function
            def call(self, x, extra=False):
                return self.extra(x) if extra else x

        model = Net()
        model(X)
        got = model(X, extra=True)
        self.assertAllClose(got, model.extra(X))
        self.assertAllClose(model.weights[0], [0, 1, 2])

    @parameterized.product(mode=MODES[:2], traced=[False, True])
    def test_built_in_a_replica(self, mode, traced):
        with self.strategy.scope():
            model = wrap(Assigns(), KeepsTensor(), **mode)

        def run():
            return self.strategy.run(model, (tf.constant(X),))

        for output in (tf.function(run) if traced else run)().values:
            self.assertAllClose(output, X * [0, 1, 4])
        self.assertLen(model.weights[0].value.values, 2)

    def test_built_in_a_scope(self):
        with self.strategy.scope():
            model = wrap(Assigns(), layers.Dense(1))
            model(X)
        self.assertEqual([len(w.value.values) for w in model.weights], [2] * 3)

    def test_initializers_draw_in_their_usual_order(self):
        draws = []

        def counting(shape, dtype):
            draws.append(None)
            return tf.fill(shape, float(len(draws)))

        dense = [layers.Dense(1, kernel_initializer=counting) for _ in "ab"]
        wrap(*dense, compiled=False)(X)
        # Shape inference draws first, and the weights come last.
        kernels = [float(layer.kernel[0, 0]) for layer in dense]
        self.assertEqual(kernels, [len(draws) - 1, len(draws)])


if __name__ == "__main__":
    absltest.main()
