"""Tests the state that reaches layers on the side, under a compiled `call`."""

import collections
import contextlib
import dataclasses
import gc
import importlib.util
import warnings
import weakref
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized
from tensorflow.python.eager.polymorphic_function import transform
from tensorflow.python.ops import custom_gradient

from keras.src import initializers
from keras.src import layers
from keras.src import models
from keras.src import ops
from keras.src import optimizers
from keras.src.backend.common.stateless_scope import StatelessScope
from keras.src.backend.tensorflow.compiled_call import layers_test_util as util
from keras.src.backend.tensorflow.compiled_call.layers_test_util import X
from keras.src.backend.tensorflow.compiled_call.layers_test_util import in_mode
from keras.src.backend.tensorflow.compiled_call.layers_test_util import wrap
from keras.src.backend.tensorflow.compiled_call.layers_test_util import (
    wrap_helper,
)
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


def without_recompute_handlers():
    """Acts as a TensorFlow whose `recompute_grad` knows nothing of Keras."""
    return mock.patch.object(
        custom_gradient, "RECOMPUTE_HANDLERS", [], create=True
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

    @parameterized.product(by_hand=[False, True], traced=[False, True])
    def test_recompute_grad_that_loses_the_mode_warns(self, by_hand, traced):
        block = wrap(layers.Dense(3), layers.BatchNormalization())
        recomputed = tf.recompute_grad(
            lambda x: in_mode(block, x, True) if by_hand else block(x)
        )

        class Outer(layers.Layer):
            def call(self, x, training=None):
                return recomputed(x)

        model = Outer()

        def step(x):
            with tf.GradientTape() as tape:
                y = model(x, training=True)
            return tape.gradient(y, block.trainable_weights)

        warns = self.assertWarnsRegex(UserWarning, "gradient is that of infer")
        with without_retracing(), without_recompute_handlers():
            block(X)
            with self.assert_no_warning() if by_hand else warns:
                (tf.function(step) if traced else step)(tf.constant(X))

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


class ModeAndFlagsTest(util.TestCase):
    def test_callback_of_another_import(self):
        # `set_backend` leaves one behind. It cannot itself run beside tests.
        spec = importlib.util.find_spec(f"{util.__package__}.trace_state")
        callbacks = list(transform.CONCRETE_FUNCTION_CALLBACKS)

        class Net(models.Model):
            @tf.function
            def call(self, x):
                return mode(mode(x), training=True)

        with mock.patch.object(
            transform, "CONCRETE_FUNCTION_CALLBACKS", callbacks
        ):
            with mock.patch.object(StatelessScope, "_observer", create=True):
                if spec:
                    spec.loader.exec_module(
                        importlib.util.module_from_spec(spec)
                    )
            mode, model = Mode(), Net()
            for training in (False, True, False):
                output = in_mode(model, X, training)
                self.assertAllClose(output, X + training + 1)

    @parameterized.parameters(False, True)
    def test_freezing_after_the_trace(self, retraces):
        norm = layers.BatchNormalization()
        model = wrap(wrap(norm))
        with contextlib.nullcontext() if retraces else without_retracing():
            for trainable in (True, False, True):
                model.trainable = trainable
                before = norm.built and norm.moving_mean.numpy().copy()
                in_mode(model, X, True)
                kept = np.array_equal(before, norm.moving_mean.numpy())
                self.assertEqual(kept, not trainable)

    def test_mode_left_for_later_layers_warns(self):
        class Frozen(layers.Layer):
            @tf.function
            def call(self, x):
                return mode(x, training=False)

        def step(*later):
            model = wrap(frozen, *later, compiled=False)
            model(X)
            return tf.function(lambda: in_mode(model, X, True))()

        mode, frozen = Mode(), Frozen()
        in_mode(frozen, X, True)
        with self.assertWarnsRegex(UserWarning, "Pass `training` to those"):
            step(Mode())
        with self.assert_no_warning():
            step(models.Sequential([layers.ReLU()]))


@dataclasses.dataclass
class Settings:
    scales: object


class ContextArgumentTest(util.TestCase):
    def scaled(self, read):
        if not hasattr(layers.Layer, "_register_call_context_args"):
            self.skipTest("This Keras has no call-context arguments.")

        class Scale(layers.Layer):
            def call(self, x, scale=None):
                return x if scale is None else x * read(scale)

        model = wrap(Scale())
        for layer in (model, *model.inner):
            layer._register_call_context_args("scale")
        return model

    @parameterized.named_parameters(
        ("tuple", lambda v: (v, 1.0), lambda s: s[0]),
        ("list", lambda v: [v, None], lambda s: s[0]),
        ("dict", lambda v: {"a": (v, float("nan"))}, lambda s: s["a"][0]),
        ("named", collections.namedtuple("Named", "a"), lambda s: s.a),
        ("set", lambda v: frozenset([v]), max),
        ("bytes", lambda v: bytes(int(v)), len),
        ("array", lambda v: np.full(3, v, "float32"), lambda s: s),
        ("arrays", lambda v: [np.full(3, v, "float32")], lambda s: s[0]),
        ("scalar", np.float32, lambda s: s),
        ("dataclass", lambda v: Settings(np.full(3, v)), lambda s: s.scales),
    )
    def test_equal_values_share_a_trace(self, make, read):
        model = self.scaled(read)
        model(X, scale=make(2.0))
        runs = model.runs
        for value in (2.0, 3.0, 2.0, 3.0):
            self.assertAllClose(model(X, scale=make(value)), X * value)
        self.assertEqual(model.runs, runs + 1)

    def test_value_changed_in_place(self):
        model, settings = self.scaled(lambda s: s.scales[0]), Settings([2.0])
        for value in (2.0, 3.0):
            settings.scales[0] = value
            self.assertAllClose(model(X, scale=settings), X * value)


class StatelessTest(util.TestCase):
    def dense(self):
        dense = layers.Dense(3, use_bias=False)
        dense.build(X.shape)
        return dense

    def test_each_call_takes_only_its_own_values(self):
        blocks = [wrap(self.dense()) for _ in range(3)]
        model = wrap(*blocks, compiled=False)
        model(X)
        kernels = [tf.eye(3) * scale for scale in (2.0, 3.0, 4.0)]

        @tf.function
        def step(kernels):
            return model.stateless_call(kernels, [], tf.constant(X))[0]

        self.assertAllClose(step(kernels), 24 * X)
        graph = step.get_concrete_function(kernels).graph
        calls = [op for op in graph.get_operations() if "Call" in op.type]
        self.assertEqual([len(op.inputs) for op in calls], [2] * 3)

    @parameterized.parameters(False, True)
    def test_helper_has_one_trace_for_all_scopes(self, nested):
        first, second = self.dense(), self.dense()
        helper = tf.function(lambda x: second(first(x)))
        call = tf.function(lambda x: helper(x)) if nested else helper
        same = tf.eye(3)
        pairs = [(same, same), (2 * same, 3 * same)] * 2
        for (a, b), scale in zip(pairs, (1, 6, 1, 6)):
            mapping = (first.kernel, a), (second.kernel, b)
            with self.assert_no_warning(), tf.GradientTape() as tape:
                tape.watch(b)
                with StatelessScope(mapping):
                    output = call(tf.constant(X))
            self.assertAllClose(output, scale * X, atol=1e-5)
        gradient = tape.gradient(output, b)
        self.assertAllClose(gradient[:, 0], 2 * X.sum(0), atol=1e-5)
        self.assertEqual(helper.experimental_get_tracing_count(), 1)

    def test_other_variables_share_a_trace(self):
        model = wrap(self.dense())
        model(X)
        for scale in (1.0, 2.0, 3.0, 4.0):
            kernel = tf.Variable(scale * tf.eye(3))
            with tf.GradientTape() as tape:
                output, _ = model.stateless_call([kernel], [], tf.constant(X))
            self.assertAllClose(output, scale * X)
            gradient = tape.gradient(output, kernel)
            self.assertAllClose(gradient[:, 0], X.sum(0), atol=1e-5)
        self.assertLessEqual(model.runs, 3)

    def test_helper_reads_values_in_a_branch_and_in_a_regularizer(self):
        dense = layers.Dense(3, use_bias=False, kernel_regularizer="l1")
        dense.build(X.shape)

        @tf.function
        def helper(x):
            y = tf.cond(tf.size(x) > 0, lambda: dense(x), lambda: x)
            return y, dense.losses[0]

        for scale in (1.0, 2.0):
            with StatelessScope([(dense.kernel, scale * tf.eye(3))]):
                output, loss = helper(X)
            self.assertAllClose(output, scale * X)
            self.assertAllClose(loss, 0.03 * scale)

    def test_helper_that_updates_warns_and_keeps_its_trace(self):
        dense = self.dense()

        @tf.function
        def helper():
            dense.kernel.assign(dense.kernel + 1)
            return dense.kernel.value

        for scale in (1.0, 2.0):
            scope = StatelessScope([(dense.kernel, scale * tf.eye(3))])
            with scope, self.assertWarnsRegex(UserWarning, "hand its updates"):
                self.assertAllClose(helper(), scale * np.eye(3) + 1)
            value = scope.get_current_value(dense.kernel)
            self.assertAllClose(value, scale * np.eye(3))
        self.assertEqual(helper.experimental_get_tracing_count(), 1)

    def test_updates_reach_the_next_compiled_call(self):
        class Count(layers.Layer):
            def build(self, shape):
                self.count = self.add_weight((), "zeros", trainable=False)

            @tf.function
            def call(self, x):
                self.count.assign_add(1.0)
                return x + self.count

        count = Count()
        count(X)
        model = wrap(count, count)
        model(X)
        for start in (10.0, 20.0):
            output, (end,) = model.stateless_call([], [start], tf.constant(X))
            self.assertAllClose(output, X + 2 * start + 3, atol=1e-5)
            self.assertAllClose(end, start + 2)

    def test_concrete_function_keeps_the_values_that_it_was_made_with(self):
        dense = self.dense()
        with StatelessScope([(dense.kernel, 2 * tf.eye(3))]):
            frozen = tf.function(lambda: dense(X)).get_concrete_function()
        with self.assert_no_warning():
            self.assertAllClose(frozen(), 2 * X)
        other = StatelessScope([(dense.kernel, tf.eye(3))])
        with other, self.assertWarnsRegex(UserWarning, "keeps the variable"):
            self.assertAllClose(frozen(), 2 * X)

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

    @parameterized.parameters(False, True)
    def test_mask_passes_through_helpers(self, nested):
        table, relu = embedding(), layers.Activation("linear")
        pool = layers.GlobalAveragePooling1D()
        dense = layers.Dense(2, kernel_initializer=initializers.Identity())
        helper = tf.function(lambda x: relu(dense(x)))
        outer = tf.function(lambda x: helper(x)) if nested else helper

        class Net(layers.Layer):
            def call(self, ids):
                return pool(outer(table(ids)))

        table(IDS)
        with self.assert_no_warning():
            model = Net()
            for _ in range(2):
                self.assert_pools_unmasked_steps(model, table)

    def test_helper_warns_of_a_mask_that_a_later_layer_needs(self):
        pool = tf.function(lambda x: average(x))
        average, dense = layers.GlobalAveragePooling1D(), layers.Dense(2)
        with self.assertWarnsRegex(UserWarning, "tf.function.*mask of its in"):
            wrap_helper(dense, pool, before=embedding())(IDS)

    def test_helper_that_was_traced_outside_a_layer_warns(self):
        table, relu = embedding(), layers.ReLU()
        helper = tf.function(lambda x: relu(x))
        helper(table(IDS))

        class Net(layers.Layer):
            def call(self, ids):
                return helper(table(ids))

        with self.assertWarnsRegex(UserWarning, "tf.function.*mask of its out"):
            Net()(IDS)


class LossTest(util.TestCase):
    def test_layer_made_in_the_call(self):
        class Net(layers.Layer):
            @tf.function
            def call(self, x):
                self.add_loss(tf.reduce_max(x))
                return layers.ReLU(activity_regularizer="l2")(x)

        layer = Net()
        for x in (X, 2 * X):
            self.assertAllClose(layer(x), np.maximum(x, 0))
            self.assertAllClose(layer.losses, [x.max()])
            gc.collect()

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

    def test_matrix_drawn_while_tracing_serves_both_modes(self):
        random = np.random.RandomState(0)

        class Project(layers.Layer):
            def call(self, x):
                return x @ random.randn(3, 3).astype("float32")

        model = wrap(Project(), self.built(layers.Dense(1)))
        model.compile(optimizers.SGD(0.0), "mse")
        y = X[:, :1]
        (loss,) = model.fit(X, y, verbose=0).history["loss"]
        self.assertAllClose(model.evaluate(X, y, verbose=0), loss)
        self.assertAllClose(in_mode(model, X, True), in_mode(model, X, False))

    def test_freezing_in_inference(self):
        model = wrap(self.built(layers.BatchNormalization()))
        model(X)
        model.trainable = False
        model(X)
        self.assertEqual(model.runs, 1)

    @parameterized.parameters(False, True)
    def test_frozen_teacher_with_dropout(self, retraces):
        teacher = models.Sequential(
            [layers.Dropout(0.5), layers.ReLU(activity_regularizer="l2")]
        )
        teacher(X)

        class Student(models.Model):
            def call(self, x, training=False):
                return helper(x) * self.scale

        with contextlib.nullcontext() if retraces else without_retracing():
            spec = tf.TensorSpec([None, 3])
            frozen = tf.function(lambda x: teacher(x))
            frozen = frozen.get_concrete_function(spec)
            helper = tf.function(lambda x: frozen(x), input_signature=[spec])
            student = Student()
            student.scale = student.add_weight((), "ones")
            student.compile(optimizers.SGD(0.0), "mse")
            with self.assert_no_warning():
                student(X)
                history = student.fit(X, np.maximum(X, 0), verbose=0).history
        self.assertAllClose(history["loss"], [0])
        self.assertEqual(helper.experimental_get_tracing_count(), 1)

    @parameterized.parameters(False, True)
    def test_helper_in_a_layer_that_supports_masking(self, traced_before):
        body = models.Sequential(
            [layers.Dense(2), layers.BatchNormalization(), layers.Dropout(0.5)]
        )
        body.build((None, 3, 2))
        body.supports_masking = True
        helper = tf.function(lambda x: body(x))

        class Block(layers.Layer):
            def call(self, x):
                return helper(x)

        block, x = Block(), embedding()(IDS)
        block.supports_masking = True
        if traced_before:
            helper(x)
        with self.assert_no_warning():
            output = block(x)
        self.assertAllClose(output, body(x))
        self.assertAllClose(output._keras_mask, IDS != 0)

    def test_helper_in_a_layer_that_computes_its_mask(self):
        table = embedding()
        table(IDS)
        helper = tf.function(lambda ids: table(ids))

        class Block(layers.Layer):
            def call(self, ids):
                return helper(ids)

            def compute_mask(self, ids, previous_mask=None):
                return table.compute_mask(ids)

        with self.assert_no_warning():
            self.assertAllClose(Block()(IDS)._keras_mask, IDS != 0)

    @parameterized.parameters([wrap], [wrap_helper])
    def test_stateless_call_with_the_models_own_variables(self, wrapper):
        dense = self.built(layers.Dense(2))
        scope = StatelessScope([(dense.bias, dense.bias)])
        if scope.get_current_value(dense.bias) is not dense.bias.value:
            self.skipTest("This Keras copies a scope's variables.")
        model, x = wrapper(dense), tf.constant(X)
        with without_retracing(), self.assert_no_warning():
            model(x)
            dense.bias.assign([1.0, 2.0])
            output, _ = model.stateless_call(model.trainable_variables, [], x)
        self.assertAllClose(output, dense(x))
        self.assertEqual(getattr(model, "runs", 1), 1)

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

    def test_step_that_trains_the_variable_of_its_scope(self):
        dense, bias = self.built(layers.Dense(1)), tf.Variable([0.0])

        @tf.function
        def step():
            with tf.GradientTape() as tape:
                output = dense(0 * X)
            bias.assign_sub(tape.gradient(output, bias))
            return dense(0 * X)[0]

        for expected in (-4, -8):
            with self.assert_no_warning(), StatelessScope([(dense.bias, bias)]):
                self.assertAllClose(step(), [expected])
        self.assertEqual(step.experimental_get_tracing_count(), 1)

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
