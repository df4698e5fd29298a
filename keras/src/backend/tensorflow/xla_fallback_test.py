"""Tests that `jit_compile="auto"` goes on without XLA where it has to."""

import contextlib
import os
import tempfile
import warnings
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import layers
from keras.src import models
from keras.src.saving import saving_api

X = np.linspace(0, 1, 20, dtype="float32").reshape(10, 2)
Y = X[:, :1] ** 2


def through_text(x):
    text = tf.strings.as_string(x, precision=3)
    return x + tf.stop_gradient(tf.strings.to_number(text))


@tf.custom_gradient
def text_in_gradient(x):
    return tf.identity(x), through_text


class Apply(layers.Layer):
    def __init__(self, fn=through_text, **kwargs):
        super().__init__(**kwargs)
        self.fn = fn

    def call(self, x):
        return self.fn(x)

    def compute_output_shape(self, shape):
        return shape

    def get_config(self):
        return {}


def make(fn=through_text, loss="mse", **options):
    dense = layers.Dense(1, kernel_initializer="ones")
    model = models.Sequential([layers.Input((2,)), dense, Apply(fn)])
    if loss:
        model.compile("sgd", loss, **options)
    return model


def use(model):
    options = {"batch_size": 3, "verbose": 0}
    history = model.fit(X, Y, epochs=2, shuffle=False, **options).history
    return [
        history["loss"],
        model.evaluate(X, Y, **options),
        model.predict(X, **options),
        model.optimizer.iterations.numpy(),
        *model.get_weights(),
    ]


class XlaFallbackTest(parameterized.TestCase):
    def setUp(self):
        super().setUp()
        real = tf.config.list_physical_devices
        gpu = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
        self.enter_context(
            mock.patch.object(
                tf.config,
                "list_physical_devices",
                lambda kind=None: real(kind) if kind else [*real(), gpu],
            )
        )

    @contextlib.contextmanager
    def assertNames(self, *ops):
        """Expects one warning for each of `ops`."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield
        texts = [str(w.message) for w in caught if "XLA" in str(w.message)]
        self.assertLen(texts, len(ops))
        for text, op in zip(texts, ops):
            self.assertRegex(text, f"the op `[^`]*({op})")

    def test_no_step_is_lost_or_repeated(self):
        self.check_steps(1)

    @pytest.mark.slow
    def test_several_steps_per_execution(self):
        self.check_steps(3)

    def check_steps(self, steps):
        model = make(steps_per_execution=steps)
        self.assertTrue(model.jit_compile)
        with self.assertNames("AsString|StringToNumber"):
            actual = use(model)
        self.assertFalse(model.jit_compile)
        expected = use(make(steps_per_execution=steps, jit_compile=False))
        np.testing.assert_equal(actual, expected)

    @parameterized.parameters(
        ("evaluate", (X, Y)),
        ("predict", (X,)),
        ("train_on_batch", (X, Y)),
        ("predict_on_batch", (X,)),
    )
    def test_other_first_calls(self, method, args):
        with self.assertNames("AsString|StringToNumber"):
            actual = getattr(make(), method)(*args)
        expected = getattr(make(jit_compile=False), method)(*args)
        np.testing.assert_equal(actual, expected)

    @parameterized.parameters("fit", "predict")
    def test_ids_from_the_batch_are_not_compiled_for_each_value(self, method):
        def pooled(x):
            ids = tf.cast(x[:, 0] > 1, "int32")
            return tf.gather(tf.math.segment_mean(x, ids), ids)

        def run(**options):
            dense = layers.Dense(1, kernel_initializer="ones")
            model = models.Sequential(
                [layers.Input((2,)), Apply(pooled), dense]
            )
            model.compile("sgd", "mse", **options)
            if method == "fit":
                model.fit(X * 2, Y, batch_size=2, shuffle=False, verbose=0)
            outputs = model.predict(X * 2, batch_size=2, verbose=0)
            self.assertFalse(model.jit_compile)
            return outputs

        with self.assertNames("SegmentMean"):
            actual = run()
        np.testing.assert_allclose(actual, run(jit_compile=False), 1e-6)

    def test_model_that_was_never_compiled(self):
        def in_python(x):
            return tf.reshape(tf.numpy_function(np.sin, [x], x.dtype), [-1, 1])

        with self.assertNames("PyFunc"):
            outputs = make(in_python, loss=None).predict(X, verbose=0)
        np.testing.assert_allclose(outputs[:, 0], np.sin(X.sum(1)), 1e-6)

    @pytest.mark.slow
    def test_op_in_a_gradient_only(self):
        model = make(text_in_gradient)
        with self.assertNames():
            model.predict(X, verbose=0)
        with self.assertNames("AsString|StringToNumber"):
            model.train_on_batch(X, Y)
        self.assertEqual(model.optimizer.iterations.numpy(), 1)

    def test_argument_that_is_not_constant(self):
        def along_any_axis(x):
            axis = tf.random.uniform([], 0, 1, tf.int32)
            return tf.cumsum(x, axis)

        with self.assertNames("Cumsum"):
            outputs = make(along_any_axis).predict_on_batch(X)
        np.testing.assert_allclose(outputs[:, 0], X.sum(1).cumsum(), 1e-6)

    def test_check_that_fails_inside_the_compiler(self):
        def invert(x):
            matrix = tf.linalg.diag(tf.boolean_mask(x[:, 0], x[:, 0] > 1))
            return x + tf.reduce_sum(tf.linalg.inv(matrix))

        # Whether it warns depends on the release of XLA.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            outputs = make(invert).predict_on_batch(X)
        sums = X.sum(1)
        expected = sums + np.sum(1 / sums[sums > 1])
        np.testing.assert_allclose(outputs[:, 0], expected, 1e-5)

    def test_functions_made_before_share_one_warning(self):
        model = make()
        model.make_test_function()
        with self.assertNames("AsString|StringToNumber"):
            model.predict_on_batch(X)
            model.test_on_batch(X, Y)

    def test_true_still_raises(self):
        assigned = make()
        assigned.jit_compile = False
        assigned.jit_compile = True
        for model in (make(jit_compile=True), assigned):
            with self.assertRaisesRegex(tf.errors.OpError, "XLA_CPU_JIT"):
                model.predict_on_batch(X)

    def test_fault_of_the_program_is_raised_and_leaves_xla_on(self):
        def checked(x):
            return tf.debugging.check_numerics(through_text(x) / 0, "bad")

        model = make(checked)
        raises = self.assertRaisesRegex(tf.errors.OpError, "bad : Tensor had")
        with self.assertNames(), raises:
            model.predict_on_batch(X)
        self.assertTrue(model.jit_compile)

    @pytest.mark.slow
    def test_model_that_compiles_keeps_xla_and_its_traces(self):
        for steps in (1, 3):
            self.check_same_as_explicit(steps)

    def check_same_as_explicit(self, steps):
        results = []
        for jit_compile in ("auto", True):
            traces = []

            def fn(x, traces=traces):
                traces.append(x.shape)
                return tf.sin(x)

            model = make(fn, jit_compile=jit_compile, steps_per_execution=steps)
            with self.assertNames():
                results.append((use(model), len(traces), model.jit_compile))
        (auto, auto_traces, is_on), (explicit, explicit_traces, _) = results
        np.testing.assert_equal(auto, explicit)
        self.assertEqual(auto_traces, explicit_traces)
        self.assertTrue(is_on)

    def test_loaded_model(self):
        folder = self.enter_context(tempfile.TemporaryDirectory())
        path = os.path.join(folder, "model.keras")
        make().save(path)
        model = saving_api.load_model(path, {"Apply": Apply})
        with self.assertNames("AsString|StringToNumber"):
            model.predict_on_batch(X)

    def test_a_strategy_leaves_nothing_to_decide(self):
        with tf.distribute.OneDeviceStrategy("CPU:0").scope():
            model = make()
        self.assertFalse(model.jit_compile)


if __name__ == "__main__":
    absltest.main()
