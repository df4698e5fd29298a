"""Tests of cures that take several patches, most with one in TensorFlow."""

import numpy as np
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import layers
from keras.src.backend.common.stateless_scope import StatelessScope
from keras.src.backend.tensorflow.compiled_call import layers_test_util as util
from keras.src.backend.tensorflow.compiled_call.layers_test_util import X
from keras.src.backend.tensorflow.compiled_call.layers_test_util import in_mode


class WithPatchedTensorFlowTest(util.TestCase):
    def dense(self, mirrored):
        strategy = self.strategy if mirrored else tf.distribute.get_strategy()
        with strategy.scope():
            layer = layers.Dense(1, kernel_initializer="ones")
            layer.build(X.shape)
        return layer, strategy

    @parameterized.product(mirrored=[False, True], traced=[False, True])
    def test_watch(self, mirrored, traced):
        dense, strategy = self.dense(mirrored)

        def gradients():
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(dense.kernel)
                y = dense(X)
            kernel, bias = tape.gradient(y, dense.weights)
            self.assertIsNone(bias)
            return kernel

        def run():
            return strategy.run(gradients)

        result = (tf.function(run) if traced else run)()
        for gradient in strategy.experimental_local_results(result):
            self.assertAllClose(gradient[:, 0], X.sum(0))

    @parameterized.product(mirrored=[False, True], traced=[False, True])
    def test_moving_average(self, mirrored, traced):
        dense, strategy = self.dense(mirrored)
        ema = tf.train.ExponentialMovingAverage(0.5)

        def apply():
            ema.apply([dense.kernel])

        with strategy.scope():
            apply()
            dense.kernel.assign(np.full((3, 1), 3.0))
            (tf.function(apply) if traced else apply)()
        self.assertAllClose(ema.average(dense.kernel), np.full((3, 1), 2.0))

    def test_moving_average_of_an_argument(self):
        dense, _ = self.dense(mirrored=False)
        ema = tf.train.ExponentialMovingAverage(0.5)
        ema.apply([dense.kernel])
        dense.kernel.assign(np.full((3, 1), 3.0))

        @tf.function
        def apply(variable):
            ema.apply([variable])

        apply(dense.kernel)
        self.assertAllClose(ema.average(dense.kernel), np.full((3, 1), 2.0))

    def test_any_function_follows_the_mode(self):
        model = util.wrap_helper(layers.Dropout(0.5, seed=1))
        with self.assert_no_warning():
            for training in (True, False) * 2:
                output = in_mode(model, X, training)
                self.assertEqual(np.array_equal(output, X), not training)

    def test_any_function_follows_a_stateless_scope(self):
        dense = layers.Dense(2, use_bias=False)
        model = util.wrap_helper(dense)
        model(X)
        with self.assert_no_warning():
            for scale in (1.0, 2.0):
                kernel = tf.fill((3, 2), scale)
                output, _ = model.stateless_call([kernel], [], tf.constant(X))
                self.assertAllClose(output, X @ kernel, atol=1e-5)
                self.assertAllClose(model(X), dense(X))

    @parameterized.parameters(False, True)
    def test_trace_for_a_scopes_variable_goes_with_it(self, nested):
        dense = layers.Dense(2, use_bias=False)
        dense.build(X.shape)
        inner = tf.function(lambda: dense(X))
        helper = tf.function(lambda: inner()) if nested else inner
        for scale in range(5):
            kernel = tf.Variable(tf.fill((3, 2), float(scale)))
            with StatelessScope([(dense.kernel, kernel)]):
                self.assertAllClose(helper(), X @ kernel.numpy(), atol=1e-5)
        self.assertLessEqual(helper.experimental_get_tracing_count(), 2)
        self.assertLessEqual(inner.experimental_get_tracing_count(), 2)

    def test_mode_that_a_build_passes_does_not_stay(self):
        class Mode(layers.Layer):
            def call(self, x, training=False):
                return x + tf.cast(training, x.dtype)

        class WarmsUp(layers.Layer):
            def build(self, shape):
                self.inner = Mode()
                self.inner(tf.zeros(shape), training=True)

            def call(self, x):
                return self.inner(x)

        class Outer(layers.Layer):
            def build(self, shape):
                self.inner = WarmsUp()

            @tf.function
            def call(self, x):
                return self.inner(x)

        model = Outer()
        for mode in (None, None, True, False, None):
            self.assertAllClose(in_mode(model, X, mode), X + bool(mode))


if __name__ == "__main__":
    absltest.main()
