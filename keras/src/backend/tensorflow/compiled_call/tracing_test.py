"""Tests models whose `call`, or something below it, is a `tf.function`."""

import os
import threading
import unittest
from concurrent import futures

import numpy as np
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import backend
from keras.src import initializers
from keras.src import layers
from keras.src import models
from keras.src import optimizers
from keras.src import testing
from keras.src.saving import saving_api
from keras.src.utils import rng_utils

X = np.random.RandomState(0).randn(8, 3).astype("float32")
Y = np.random.RandomState(1).randn(8, 2).astype("float32")
PLACES = ("call", "signature", "sublayer", "helper")


def model_class(place=None, jit_compile=False):
    """A model of one `Dense`, with a `tf.function` at the given place."""

    def compiled(here, **kwargs):
        if place != here:
            return lambda fn: fn
        return tf.function(jit_compile=jit_compile, **kwargs)

    @compiled("helper")
    def helper(layer, x):
        return layer(x)

    class Block(layers.Layer):
        def __init__(self):
            super().__init__()
            glorot = initializers.GlorotUniform(seed=1)
            self.dense = layers.Dense(2, kernel_initializer=glorot)

        @compiled("sublayer")
        def call(self, x):
            return helper(self.dense, x)

    class Net(models.Model):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.block = Block()

        @compiled("call")
        @compiled("signature", input_signature=[tf.TensorSpec([None, 3])])
        def call(self, x):
            return self.block(x)

    return Net


@unittest.skipUnless(backend.backend() == "tensorflow", "Uses `tf.function`.")
class CompiledCallTest(testing.TestCase, parameterized.TestCase):
    def assert_uses_weights(self, model, call=None):
        call = call or model
        call(tf.constant(X))
        kernel, bias = np.arange(6.0).reshape(3, 2), np.ones(2)
        model.set_weights([kernel, bias])
        with tf.GradientTape() as tape:
            outputs = call(tf.constant(X))
        self.assertAllClose(outputs, X @ kernel + bias, atol=1e-5)
        gradients = tape.gradient(outputs, model.trainable_weights)
        self.assertAllClose(gradients[1], [8.0, 8.0])

    @parameterized.product(place=PLACES, jit_compile=[False, True])
    def test_output_follows_the_weights(self, place, jit_compile):
        self.assert_uses_weights(model_class(place, jit_compile)())

    @parameterized.product(inner=[False, True], outer=[False, True])
    def test_first_called_from_a_compiled_function(self, inner, outer):
        model = model_class("call", inner)()
        call = tf.function(lambda x: model(x), jit_compile=outer)
        self.assert_uses_weights(model, call)

    def test_in_a_functional_model(self):
        inputs = layers.Input((3,))
        outputs = model_class("signature", True)()(inputs)
        self.assert_uses_weights(models.Model(inputs, outputs))

    @parameterized.product(place=PLACES[:2], jit_compile=[False, True])
    def test_fit_learns_like_the_plain_model(self, place, jit_compile):
        losses = []
        for net in (model_class(), model_class(place, jit_compile)):
            model = net()
            model.compile(optimizers.SGD(0.1), "mse")
            history = model.fit(X, Y, epochs=3, shuffle=False, verbose=0)
            losses.append(history.history["loss"])
        self.assertLess(losses[0][-1], losses[0][0])
        self.assertAllClose(losses[1], losses[0], atol=1e-5)

    def test_tape_loop_learns_like_the_plain_model(self):
        kernels = []
        for net in (model_class(), model_class("call", True)):
            model, optimizer = net(), optimizers.SGD(0.1)
            for _ in range(3):
                with tf.GradientTape() as tape:
                    loss = tf.reduce_mean((model(X) - Y) ** 2)
                weights = model.trainable_weights
                optimizer.apply(tape.gradient(loss, weights), weights)
            kernels.append(model.get_weights()[0])
        self.assertAllClose(kernels[1], kernels[0], atol=1e-5)

    def test_save_and_load_keep_the_outputs(self):
        net = model_class("signature", True)
        model = net()
        self.assert_uses_weights(model)
        path = os.path.join(self.get_temp_dir(), "net.keras")
        model.save(path)
        loaded = saving_api.load_model(path, custom_objects={"Net": net})
        self.assertAllClose(loaded(X), model(X))

    def test_state_updates_are_kept(self):
        class Net(models.Model):
            def __init__(self):
                super().__init__()
                self.norm = layers.BatchNormalization(momentum=0.0)

            @tf.function(jit_compile=True)
            def call(self, x):
                return self.norm(x, training=True)

        model = Net()
        model(X)
        self.assertAllClose(model.norm.moving_mean, X.mean(0), atol=1e-5)

    def test_autograph_works_during_shape_inference(self):
        class Net(model_class()):
            @tf.function
            def call(self, x):
                x = self.block(x)
                if tf.size(x) < 0:
                    x = -x
                return x

        model = Net()
        self.assertEqual(model(layers.Input((3,))).shape, (None, 2))
        self.assert_uses_weights(model)

    def test_other_threads_are_not_affected(self):
        inside, done = threading.Event(), threading.Event()
        traces = []

        class Net(model_class("sublayer", True)):
            def call(self, x):
                inside.set()
                done.wait(60)
                return self.block(x)

        @tf.function
        def other():
            traces.append(tf.inside_function())

        other()
        with futures.ThreadPoolExecutor() as pool:
            building = pool.submit(self.assert_uses_weights, Net())
            try:
                self.assertTrue(inside.wait(60))
                other()
                self.assert_uses_weights(model_class("call", True)())
            finally:
                done.set()
            building.result()
        self.assertEqual(traces, [True])

    def test_shape_inference_adds_no_trace(self):
        model = model_class("signature", True)()
        model(layers.Input((3,)))
        self.assert_uses_weights(model)
        self.assertEqual(model.call.experimental_get_tracing_count(), 1)

    def test_shape_inference_changes_no_state(self):
        class Counter(layers.Layer):
            def build(self, input_shape):
                self.count = self.add_weight(shape=(), initializer="zeros")

            def add(self):
                self.count.assign_add(1.0)
                return self.count + 0.0

            def call(self, x):
                self.add()
                tf.cond(tf.size(x) > 0, self.add, lambda: 0.0)
                return x + tf.function(self.add)()

        layer = Counter()
        layer(layers.Input((3,)))
        self.assertAllClose(layer.count, 0)
        self.assertAllClose(layer(X), X + 3)


@unittest.skipUnless(backend.backend() == "tensorflow", "Uses `tf.function`.")
class OrdinaryInferenceTest(testing.TestCase):
    """Programs that shape inference leaves as they are on stock Keras."""

    def functional(self, fn, inputs):
        class Apply(layers.Layer):
            def call(self, x):
                return fn(x)

        return models.Model(inputs, Apply()(inputs))

    def test_table_made_in_call(self):
        def lookup(x):
            pairs = tf.lookup.KeyValueTensorInitializer(
                tf.constant(["a", "b"]), tf.constant([1, 2])
            )
            return tf.lookup.StaticHashTable(pairs, -1).lookup(x)

        model = self.functional(lookup, layers.Input((2,), dtype="string"))
        self.assertAllClose(model(tf.constant([["a", "z"]])), [[1, -1]])

    def test_second_derivative(self):
        def curvature(x):
            with tf.GradientTape() as outer:
                outer.watch(x)
                with tf.GradientTape() as inner:
                    inner.watch(x)
                    y = tf.slice(x, [0, 0], [-1, 1]) ** 3
                slope = inner.gradient(y, x)
            return outer.gradient(slope, x)

        model = self.functional(curvature, layers.Input((2,)))
        self.assertAllClose(model(tf.ones((1, 2))), [[6, 0]])

    def test_normalization_with_given_statistics(self):
        class Net(models.Model):
            def __init__(self):
                super().__init__()
                self.norm = layers.Normalization(None, mean=1.0, variance=4.0)

            @tf.function
            def call(self, x):
                return self.norm(x)

        self.assertAllClose(Net()(X), (X - 1) / 2)

    def test_tracing_draws_one_seed(self):
        class Noise(layers.Layer):
            @tf.function(input_signature=[tf.TensorSpec([None, 3])])
            def call(self, x):
                return x + initializers.RandomNormal()((3,))

        rng_utils.set_random_seed(1)
        expected = [initializers.RandomNormal()((3,)) for _ in range(2)]
        rng_utils.set_random_seed(1)
        model = models.Sequential([layers.Input((3,)), Noise()])
        self.assertAllClose(model(X), X + expected[0], atol=1e-5)
        self.assertAllClose(initializers.RandomNormal()((3,)), expected[1])


if __name__ == "__main__":
    absltest.main()
