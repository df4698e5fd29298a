"""Tests the state that reaches layers on the side, under a compiled `call`."""

import gc
import warnings
import weakref
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized
from tensorflow.python.eager.polymorphic_function import transform

from keras.src import layers
from keras.src import models
from keras.src import ops
from keras.src import optimizers
from keras.src.backend.common.stateless_scope import StatelessScope
from keras.src.backend.tensorflow import compiled_layer_test_util as util
from keras.src.backend.tensorflow.compiled_layer_test_util import X
from keras.src.backend.tensorflow.compiled_layer_test_util import in_mode
from keras.src.backend.tensorflow.compiled_layer_test_util import wrap
from keras.src.backend.tensorflow.compiled_layer_test_util import wrap_helper
from keras.src.utils import rng_utils

IDS = np.array([[1, 2, 0], [3, 0, 0]], "int32")
OPTIONS = (
    {},
    {"jit_compile": True},
    {"input_signature": [tf.TensorSpec([None, 3])]},
)


class Mode(layers.Layer):
    """Adds one in training."""

    def call(self, x, training=False):
        return x + tf.cast(training, x.dtype)


class Penalty(layers.Layer):
    def call(self, x):
        self.add_loss(tf.reduce_sum(x**2))
        return x


def embedding():
    return layers.Embedding(4, 2, mask_zero=True)


def without_retracing():
    """Acts as a TensorFlow that never asks whether a trace is current."""
    callbacks = [
        *transform.CONCRETE_FUNCTION_CALLBACKS,
        lambda function: vars(function).pop("_is_current", None),
    ]
    return mock.patch.object(
        transform, "CONCRETE_FUNCTION_CALLBACKS", callbacks
    )


class TrainingModeTest(util.TestCase):
    def assert_follows(self, model, modes):
        for mode in modes:
            self.assertAllClose(in_mode(model, X, mode), X + bool(mode))

    @parameterized.parameters(True, False)
    def test_default_mode_of_a_lazy_build_does_not_stay(self, compiled):
        class HandsOn(layers.Layer):
            def __init__(self):
                super().__init__()
                self.inner = Mode()

            def call(self, x, training=True):
                return self.inner(x, training=training)

        class Outer(layers.Layer):
            def build(self, shape):
                self.inner = wrap(HandsOn(), compiled=compiled)

            def call(self, x, training=None):
                return self.inner(x)

        self.assert_follows(Outer(), [False, True, False])

    def test_mode_that_a_build_passes_does_not_stay(self):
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

        self.assert_follows(Outer(), [None, None, True, False, None])

    @parameterized.product(options=OPTIONS, first=[True, False])
    def test_dropout(self, options, first):
        model = wrap(layers.Dropout(0.5, seed=1), **options)
        for training in (first, not first) * 2:
            output = in_mode(model, X, training)
            self.assertEqual(np.array_equal(output, X), not training)
        self.assertEqual(model.runs, 2)

    @parameterized.parameters(*OPTIONS)
    def test_needs_no_help_from_tensorflow(self, **options):
        model = wrap(wrap(Mode()), **options)
        with without_retracing(), self.assert_no_warning():
            self.assert_follows(model, [False, True, None, True, False])
        self.assertEqual(model.runs, 2)

    def test_cached_inner_trace_counts_as_a_read(self):
        inner = wrap(Mode())
        inner(X)
        self.assert_follows(wrap(inner), [False, True, False])

    def test_mode_as_a_tensor(self):
        model = wrap(Mode())
        self.assert_follows(model, map(tf.constant, [True, False] * 2))
        self.assertLessEqual(model.runs, 3)

    def test_mixed_precision(self):
        class Net(models.Model):
            def __init__(self):
                super().__init__(dtype="mixed_float16")
                self.scale = self.add_weight(shape=(), initializer="ones")
                self.dense = layers.Dense(2, dtype="mixed_float16")

            @tf.function
            def call(self, x):
                return ops.multiply(self.dense(x), self.scale)

        # Shape inference, which traces first, does not cast `scale`.
        self.assertEqual(Net()(X).dtype, tf.float16)

    def test_autograph_converts_a_variant(self):
        class Net(layers.Layer):
            @tf.function
            def call(self, x):
                if tf.reduce_sum(x) > 0:
                    x = -x
                self.add_loss(tf.reduce_sum(x))
                return x

        layer = Net()
        for x in (X, -X):
            layer(x)
            self.assertAllClose(layer.losses, [-abs(X.sum())], atol=1e-5)

    def test_call_compiled_after_construction(self):
        model = wrap(Mode(), compiled=False)
        model.call = tf.function(model.call)
        with without_retracing():
            self.assert_follows(model, [True, False])

    def test_in_replicas(self):
        with self.strategy.scope():
            model = wrap(Mode(), Penalty())

        def step(training):
            return in_mode(model, tf.constant(X), training), model.losses

        run = tf.function(lambda mode: self.strategy.run(step, (mode,)))
        for training in (True, False):
            results = self.strategy.experimental_local_results(run(training))
            for output, losses in results:
                self.assertAllClose(output, X + training)
                self.assertAllClose(losses, [np.sum((X + training) ** 2)])

    def test_helper_that_cannot_be_traced_again_warns(self):
        model = wrap_helper(Mode())
        with without_retracing():
            in_mode(model, X, False)
            with self.assertWarnsRegex(UserWarning, "tf.function.*`training`"):
                in_mode(model, X, True)


class StatelessTest(util.TestCase):
    @parameterized.product(options=OPTIONS, real_first=[True, False])
    def test_other_weights(self, options, real_first):
        dense = layers.Dense(2, use_bias=False)
        dense.build(X.shape)
        model = wrap(dense, **options)
        model.build(X.shape)
        if real_first:
            model(X)
        for scale in (1.0, 2.0):
            kernel = tf.fill((3, 2), scale)
            with tf.GradientTape() as tape:
                tape.watch(kernel)
                output, _ = model.stateless_call([kernel], [], tf.constant(X))
            self.assertAllClose(output, X @ kernel, atol=1e-5)
            gradient = tape.gradient(output, kernel)
            self.assertAllClose(gradient[:, 0], X.sum(0), atol=1e-5)
            self.assertAllClose(model(X), dense(X), atol=1e-5)
        self.assertLessEqual(model.runs, 3)

    @parameterized.parameters(False, True)
    def test_updates_and_losses_are_returned(self, traced):
        class Norm(layers.BatchNormalization):
            def call(self, x):
                return super().call(x, training=True)

        model = wrap(Penalty(), Norm(momentum=0.0))
        model(X * 0)

        def call(x):
            return model.stateless_call(
                model.trainable_variables,
                model.non_trainable_variables,
                x,
                return_losses=True,
            )

        call = tf.function(call) if traced else call
        _, (mean, _), losses = call(tf.constant(X))
        self.assertAllClose(mean, X.mean(0), atol=1e-5)
        self.assertAllClose(losses, [np.sum(X**2)])
        self.assertAllClose(model.non_trainable_variables[0], np.zeros(3))

    def test_helper_that_cannot_be_traced_again_warns(self):
        model = wrap_helper(layers.Dense(2, use_bias=False))
        with without_retracing():
            model(X)
            with self.assertWarnsRegex(UserWarning, "tf.function.*stateless"):
                model.stateless_call([tf.ones((3, 2))], [], tf.constant(X))


class MaskTest(util.TestCase):
    def assert_pools_unmasked_steps(self, model, table):
        kernel = table.embeddings.numpy()
        self.assertAllClose(model(IDS), [kernel[1:3].mean(0), kernel[3]])

    @parameterized.parameters(
        {},
        {"jit_compile": True},
        {"input_signature": [tf.TensorSpec([None, None], "int32")]},
    )
    def test_mask_leaves_the_call(self, **options):
        table = embedding()
        model = wrap(table, **options)
        ids, pool = tf.constant(IDS), layers.GlobalAveragePooling1D()
        model(ids)
        self.assert_pools_unmasked_steps(lambda _: pool(model(ids)), table)

    @parameterized.parameters(
        {}, {"input_signature": [tf.TensorSpec([None, None, 2])]}
    )
    def test_mask_enters_the_call(self, **options):
        table = embedding()
        pool = wrap(layers.GlobalAveragePooling1D(), **options)
        pool(table(IDS) + 0)
        with warnings.catch_warnings():
            # As with a plain `call`, which does not declare that it masks.
            warnings.filterwarnings("ignore", ".*does not support masking")
            self.assert_pools_unmasked_steps(lambda x: pool(table(x)), table)
            pool(table(IDS[:1, :2]))
        self.assertEqual(pool.runs, 2 if options else 3)

    def test_between_compiled_calls(self):
        table = embedding()
        model = wrap(wrap(table), layers.GlobalAveragePooling1D())
        model(IDS)
        self.assert_pools_unmasked_steps(model, table)

    def test_helper_warns(self):
        with self.assertWarnsRegex(UserWarning, "tf.function.*mask of its out"):
            wrap_helper(embedding())(IDS)
        pool = layers.GlobalAveragePooling1D()
        with self.assertWarnsRegex(UserWarning, "tf.function.*mask of its in"):
            wrap_helper(pool, before=embedding())(IDS)


class LossTest(util.TestCase):
    @parameterized.parameters(*OPTIONS)
    def test_losses_follow_each_call(self, **options):
        dense, penalty = layers.Dense(2), Penalty()
        model = wrap(dense, penalty, penalty, **options)
        for x in (X, 2 * X):
            with tf.GradientTape() as tape:
                y = model(x)
                total = tf.add_n(model.losses)
            self.assertAllClose(penalty.losses, [np.sum(y**2)] * 2, rtol=1e-5)
            gradient = tape.gradient(total, dense.bias)
            self.assertAllClose(gradient, 4 * np.sum(y, 0), atol=1e-4)

    def test_symbolic_call_leaves_no_loss(self):
        model = wrap(layers.Dense(2), Penalty())
        model(layers.Input((3,)))
        self.assertEqual(model.losses, [])

    def test_helper_warns(self):
        with self.assertWarnsRegex(UserWarning, "tf.function.*add_loss"):
            wrap_helper(Penalty())(X)

    def test_helper_whose_output_depends_on_the_loss_warns(self):
        class Scale(layers.Layer):
            def call(self, x):
                loss = tf.reduce_sum(x**2)
                self.add_loss(loss)
                return x / loss

        with self.assertWarnsRegex(UserWarning, "tf.function.*add_loss"):
            wrap_helper(Scale())(X)

    def test_loss_in_a_loop_warns_and_keeps_the_output(self):
        class Repeat(layers.Layer):
            def call(self, x):
                return ops.fori_loop(0, 2, lambda _, x: penalty(2 * x), x)

        penalty = Penalty()
        model = wrap(Repeat(), Penalty())
        with self.assertWarnsRegex(UserWarning, "tf.function.*add_loss.*loop"):
            self.assertAllClose(model(X), 4 * X)
        self.assertAllClose(model.losses, [16 * np.sum(X**2)])

    def test_model_is_freed(self):
        model = wrap(Penalty())
        cls, reference = type(model), weakref.ref(model)
        model(X)
        del model
        gc.collect()
        self.assertIsNone(reference(), cls)

    @parameterized.parameters(False, True)
    @pytest.mark.slow
    def test_fit_learns_like_the_plain_model(self, mirrored):
        strategy = self.strategy if mirrored else tf.distribute.get_strategy()
        results = []
        for compiled in (False, True):
            rng_utils.set_random_seed(1)
            with strategy.scope():
                body = embedding(), layers.Dropout(0.5), Penalty()
                body[-1].supports_masking = True
                model = wrap(
                    wrap(*body, compiled=compiled),
                    layers.GlobalAveragePooling1D(),
                    compiled=False,
                )
                model.compile(optimizers.SGD(0.1), "mse")
            y = np.ones((2, 2), "float32")
            model.fit(IDS, y, epochs=2, shuffle=False, verbose=0)
            results.append(model.predict(IDS, verbose=0))
        self.assertAllClose(*results)


class OrdinaryProgramsTest(util.TestCase):
    """Each of these holds on stock Keras too, trace counts included."""

    def built(self, layer):
        layer.build(X.shape)
        return layer

    def test_mode_that_nothing_reads(self):
        model = wrap(self.built(layers.Dense(2)))
        with self.assert_no_warning():
            for training in (None, True, False):
                in_mode(model, X, training)
        self.assertEqual(model.runs, 1)
        self.assertEqual(model.call.experimental_get_tracing_count(), 1)

    def test_no_mode_is_inference(self):
        model = wrap(self.built(layers.BatchNormalization()), Mode())
        self.assertAllClose(model(X), in_mode(model, X, False))
        self.assertEqual(model.runs, 1)

    @parameterized.parameters(False, True)
    def test_mode_passed_by_hand(self, fixed):
        class Net(models.Model):
            def __init__(self):
                super().__init__()
                self.mode = Mode()

            @tf.function
            def call(self, x, training=False):
                return self.mode(x, training=fixed or training)

        model = Net()
        for training in (False, True) * 2:
            expected = X + (fixed or training)
            self.assertAllClose(in_mode(model, X, training), expected)
        self.assertEqual(model.call.experimental_get_tracing_count(), 2)

    def test_stateless_call_without_variables(self):
        model = wrap(layers.ReLU())
        output, _ = model.stateless_call([], [], model(X))
        self.assertAllClose(output, np.maximum(X, 0))
        self.assertEqual(model.runs, 1)

    def test_mask_computed_by_hand(self):
        class Net(layers.Layer):
            def build(self, input_shape):
                self.table = embedding()
                self.table.build(input_shape)

            def compute_mask(self, inputs, previous_mask=None):
                return self.table.compute_mask(inputs)

            @tf.function
            def call(self, x):
                runs.append(None)
                return self.table(x)

        runs = []
        self.assertAllClose(Net()(IDS)._keras_mask, IDS != 0)
        self.assertLen(runs, 1)

    def test_helpers_that_pass_the_mask_by_hand(self):
        table, pool = embedding(), layers.GlobalAveragePooling1D()
        table(IDS)
        relu = layers.ReLU()

        @tf.function
        def embed(ids):
            x = table(ids)
            return x, x._keras_mask

        @tf.function
        def average(x, mask):
            return pool(relu(x), mask=mask)

        class Net(layers.Layer):
            def call(self, ids):
                x = table(ids)
                return average(*embed(ids)), average(x, x._keras_mask)

        with self.assert_no_warning():
            self.assertAllClose(Net()(IDS), [pool(relu(table(IDS)))] * 2)

    def test_helper_that_returns_its_losses(self):
        penalty = Penalty()
        helper = tf.function(lambda x: (penalty(x), sum(penalty.losses)))

        class Net(layers.Layer):
            def call(self, x):
                x, loss = helper(x)
                self.add_loss(loss)
                return x

        layer = Net()
        with self.assert_no_warning():
            layer(X)
        self.assertAllClose(layer.losses, [np.sum(X**2)])

    def test_scope_that_maps_other_variables(self):
        dense, other = self.built(layers.Dense(2)), self.built(layers.Dense(1))
        helper = tf.function(lambda x: dense(x))
        for value in (1.0, 2.0):
            with StatelessScope([(other.bias, [value])]):
                self.assertAllClose(helper(X), dense(X))
        self.assertEqual(helper.experimental_get_tracing_count(), 1)

    def test_scope_entered_inside_the_call(self):
        dense = self.built(layers.Dense(2, use_bias=False))

        class Net(layers.Layer):
            @tf.function
            def call(self, x):
                with StatelessScope():
                    return self.dense(x)

        layer = Net()
        layer.dense = dense
        expected = layer(X)
        output, _ = layer.stateless_call([tf.ones((3, 2))], [], tf.constant(X))
        self.assertAllClose(output, expected)

    def test_quantized_layer_ignores_the_mode(self):
        dense = self.built(layers.Dense(2))
        if not hasattr(dense, "quantize"):
            self.skipTest("This Keras has no quantization.")
        dense.quantize("int8")
        model = wrap(dense)
        self.assertAllClose(in_mode(model, X, True), in_mode(model, X, False))
        self.assertEqual(model.runs, 1)

    def test_capture_can_be_replaced(self):
        dense, shift = self.built(layers.Dense(2)), tf.Variable(X).handle
        read = tf.raw_ops.ReadVariableOp
        concrete = tf.function(
            lambda: dense(read(resource=shift, dtype=tf.float32))
        ).get_concrete_function()
        placeholder = concrete.inputs[0]
        concrete.replace_capture_with_deferred_capture(
            shift, lambda: shift, tf.TensorSpec([], tf.resource)
        )
        (replaced,) = concrete.graph.deferred_internal_captures
        self.assertIs(replaced, placeholder)

    def test_whole_step_compiled(self):
        model = wrap(embedding(), layers.Dropout(0.5), compiled=False)
        model.inner[0].activity_regularizer = tf.reduce_sum
        model(IDS)

        @tf.function
        def step(weights, x):
            output, _ = model.stateless_call(
                weights, model.non_trainable_variables, x
            )
            return output, model(x), model.losses

        with self.assert_no_warning():
            for scale in (1.0, 2.0):
                stateless, real, losses = step([tf.fill((4, 2), scale)], IDS)
                self.assertAllClose(stateless, np.full((2, 3, 2), scale))
                self.assertAllClose(real, model(IDS))
                self.assertAllClose(losses, model.losses)
        self.assertEqual(step.experimental_get_tracing_count(), 1)

    def test_concrete_function_and_export(self):
        model = wrap(self.built(layers.Dense(2)), Mode())
        expected = model(X)
        concrete = model.call.get_concrete_function(tf.TensorSpec([None, 3]))
        self.assertLen(concrete.captured_inputs, 2)
        path = self.get_temp_dir()
        with self.assert_no_warning():
            tf.saved_model.save(model, path, signatures=concrete)
        loaded = tf.saved_model.load(path)
        self.assertAllClose(loaded.call(X), expected)
        serve = loaded.signatures["serving_default"]
        self.assertAllClose(serve(x=tf.constant(X))["output_0"], expected)


if __name__ == "__main__":
    absltest.main()
