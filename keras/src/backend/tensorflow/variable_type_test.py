"""Tests Keras variables as the arguments of a `tf.function`."""

import numpy as np
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import backend
from keras.src.backend.common.stateless_scope import StatelessScope
from keras.src.backend.tensorflow import compiled_layer_test_util as util


def variable(value, shape=(2,)):
    return backend.Variable(np.full(shape, value, "float32"))


def increment(variables):
    return [v.assign_add(tf.ones_like(v)) for v in variables]


class VariableArgumentTest(util.TestCase):
    @parameterized.parameters(False, True)
    def test_each_call_updates_its_own_argument(self, jit_compile):
        function = tf.function(increment, jit_compile=jit_compile)
        a, b = variable(0), variable(10)
        function([a])
        self.assertAllClose(function([b]), [[11, 11]])
        self.assertAllClose([a.numpy(), b.numpy()], [[1, 1], [11, 11]])
        self.assertEqual(function.experimental_get_tracing_count(), 1)

    def test_same_variable_twice(self):
        function = tf.function(increment)
        a, b = variable(0), variable(10)
        function([a, b])
        function([a, a])
        self.assertAllClose([a.numpy(), b.numpy()], [[3, 3], [11, 11]])

    def test_nested_and_concrete_functions(self):
        inner = tf.function(increment)
        a, b = variable(0), variable(10)
        tf.function(lambda: inner([a]))()
        inner.get_concrete_function([a])([b])
        self.assertAllClose([a.numpy(), b.numpy()], [[1, 1], [11, 11]])

    def test_gradient_inside(self):
        @tf.function
        def gradient(v):
            with tf.GradientTape() as tape:
                y = v * v
            return tape.gradient(y, v)

        self.assertAllClose(gradient(variable(3)), [6, 6])

    def test_mirrored(self):
        with self.strategy.scope():
            a, b = variable(0), variable(10)
        function = tf.function(increment)
        function([a])
        function([b])
        self.assertAllClose(a.value.values, [[1, 1]] * 2)
        self.assertAllClose(b.value.values, [[11, 11]] * 2)

    @parameterized.parameters(
        {}, {"input_signature": [tf.TensorSpec([2])]}, {"jit_compile": True}
    )
    def test_reading_works_as_before(self, **options):
        function = tf.function(lambda v: v ** len(v) * v.ndim, **options)
        for value in (2, 3):
            v = variable(value)
            with tf.GradientTape() as tape:
                y = function(v)
            self.assertAllClose(y, [value**2] * 2)
            self.assertAllClose(tape.gradient(y, v), [2 * value] * 2)
        self.assertEqual(function.experimental_get_tracing_count(), 1)

    def test_shapes_generalize(self):
        function = tf.function(lambda v: v + 1, reduce_retracing=True)
        for size in (1, 2, 3):
            self.assertAllClose(function(variable(1, (size,))), [2] * size)
        self.assertEqual(function.experimental_get_tracing_count(), 2)

    def test_stateless_scope_gives_its_value(self):
        v = variable(1)
        with StatelessScope([(v, [5.0, 5.0])]):
            self.assertAllClose(tf.function(lambda v: v + 1)(v), [6, 6])


if __name__ == "__main__":
    absltest.main()
