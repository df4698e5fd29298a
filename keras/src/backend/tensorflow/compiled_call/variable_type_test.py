"""Tests Keras variables as the arguments of a `tf.function`."""

import gc
import inspect
import weakref

import numpy as np
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import backend
from keras.src.backend.common.stateless_scope import StatelessScope
from keras.src.backend.tensorflow.compiled_call import layers_test_util as util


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

    @parameterized.product(
        place=["body", "branch", "inner", "cached"], relax=[False, True]
    )
    def test_argument_that_is_also_captured(self, place, relax):
        a, b, c = variable(1), variable(5), variable(9)
        read = tf.function(lambda: a + 0)
        read()
        distance = {
            "body": lambda v: v - a,
            "branch": lambda v: tf.cond(v[0] > 0, lambda: v - a, lambda: -v),
            "inner": tf.function(lambda v: v - a),
            "cached": lambda v: v - read(),
        }[place]
        function = tf.function(lambda v: distance(v), reduce_retracing=relax)
        results = [function(v)[0] for v in (a, b, c, a)]
        self.assertAllClose(results, [0, 4, 8, 0])
        self.assertEqual(function.experimental_get_tracing_count(), 2)

    def test_gradient_of_a_captured_use(self):
        a = variable(3)

        @tf.function
        def gradient(v):
            with tf.GradientTape() as tape:
                y = a * a
            return tape.gradient(y, v)

        self.assertAllClose(gradient(a), [6, 6])
        with self.assertRaisesRegex(ValueError, "has captured"):
            gradient.get_concrete_function(a)(variable(1))

    def test_augmented_assignment_rebinds(self):
        @tf.function
        def function(v):
            v -= 1
            return v

        a = variable(3)
        self.assertAllClose([function(a), a.numpy()], [[2, 2], [3, 3]])
        self.assertFalse(hasattr(a.value, "__len__"))

    def test_trace_outlives_its_variable(self):
        function = tf.function(lambda v: v * v)
        a, b = variable(1), variable(3)
        function(a)
        reference = weakref.ref(a.value)
        del a
        gc.collect()
        self.assertIsNone(reference())
        with tf.GradientTape() as tape:
            y = function(b)
        self.assertAllClose(tape.gradient(y, b), [6, 6])

    def test_gradient_through_a_branch(self):
        @tf.function
        def function(v):
            return tf.cond(v[0] > 0, lambda: v * v, lambda: -v)

        for value in (1, 3):
            v = variable(value)
            with tf.GradientTape() as tape:
                y = function(v)
            self.assertAllClose(tape.gradient(y, v), [2 * value] * 2)
        self.assertEmpty(function.get_concrete_function(v).variables)

    def test_concrete_function_takes_a_tensor(self):
        function = tf.function(lambda v: v + 1)
        concrete = function.get_concrete_function(variable(0))
        self.assertAllClose(concrete(tf.ones(2)), [2, 2])
        with tf.GradientTape(), self.assertRaisesRegex(ValueError, "tape"):
            concrete(tf.ones(2))

    def test_shapes_generalize(self):
        function = tf.function(lambda v: v + 1, reduce_retracing=True)
        for size in (1, 2, 3):
            self.assertAllClose(function(variable(1, (size,))), [2] * size)
        self.assertEqual(function.experimental_get_tracing_count(), 2)

    @parameterized.parameters("body", "branch", "inner")
    def test_gradient_of_a_generalized_trace(self, place):
        def body(v):
            return tf.reduce_mean(v * v) + tf.reduce_sum(v[:1] * v)

        body = {
            "body": body,
            "branch": lambda v, f=body: tf.cond(
                tf.size(v) > 0, lambda: f(v), lambda: -f(v)
            ),
            "inner": tf.function(body),
        }[place]
        function = tf.function(lambda v: body(v), reduce_retracing=True)
        for shape in ((2, 3), (3, 2), (4, 5), (1, 6)):
            v, tensor = variable(3, shape), tf.fill(shape, 3.0)
            with tf.GradientTape() as tape:
                tape.watch(tensor)
                y = function(v) + body(tensor)
            self.assertAllClose(*tape.gradient(y, [v, tensor]))
        self.assertEqual(function.experimental_get_tracing_count(), 2)

    def central_storage(self):
        return tf.distribute.experimental.CentralStorageStrategy(
            ["CPU:0", "CPU:1"], "CPU:0"
        )

    @parameterized.parameters("mirrored", "central")
    def test_reading_under_a_strategy(self, name):
        inner = tf.function(lambda v: v ** len(v) * v.ndim)

        @tf.function(reduce_retracing=True)
        def function(v):
            y = inner(v) if v.shape[0] == 2 else v * v
            v -= 1
            return y + v

        strategy = (
            self.central_storage() if name == "central" else self.strategy
        )
        for value, size in ((2, 2), (3, 2), (4, 3), (5, 4)):
            with strategy.scope():
                v = variable(value, (size,))
            with tf.GradientTape() as tape:
                y = function(v)
            self.assertAllClose(y, [value**2 + value - 1] * size)
            self.assertAllClose(tape.gradient(y, v), [2 * value + 1] * size)

    def test_central_storage_aggregates(self):
        if "aggregation" not in inspect.signature(backend.Variable).parameters:
            self.skipTest("The variables of this Keras have no aggregation.")
        summed = backend.Variable([0.0], aggregation="sum").value
        if summed.aggregation != tf.VariableAggregation.SUM:
            self.skipTest("This Keras does not pass the aggregation on.")
        strategy = self.central_storage()

        def add_replica_id(v):
            context = tf.distribute.get_replica_context()
            v.assign_add(
                tf.cast([context.replica_id_in_sync_group + 1], v.dtype)
            )

        step = tf.function(lambda v: strategy.run(lambda: add_replica_id(v)))
        for aggregation, expected in (("sum", 3), ("mean", 1.5), ("sum", 3)):
            with strategy.scope():
                v = backend.Variable([0.0], aggregation=aggregation)
            step(v)
            self.assertAllClose(v.numpy(), [expected])

    def test_central_storage_argument_that_is_also_captured(self):
        with self.central_storage().scope():
            a, b = variable(1), variable(5)
        function = tf.function(lambda v: v - a)
        self.assertAllClose([function(a), function(b)], [[0, 0], [4, 4]])

    def test_mirrored_is_freed(self):
        function = tf.function(lambda v: v * v)
        references = []
        for value in (1, 2, 3):
            with self.strategy.scope():
                v = variable(value)
            self.assertAllClose(function(v), [value**2] * 2)
            handles = [copy.handle for copy in v.value.values]
            references += map(weakref.ref, [v.value, *handles])
        del v, handles
        gc.collect()
        gc.collect()  # The first dropped the traces.
        self.assertEqual([r() for r in references], [None] * 9)
        self.assertAllClose(function(variable(4)), [16, 16])

    def test_stateless_scope_gives_its_value(self):
        v = variable(1)
        with StatelessScope([(v, [5.0, 5.0])]):
            self.assertAllClose(tf.function(lambda v: v + 1)(v), [6, 6])


if __name__ == "__main__":
    absltest.main()
