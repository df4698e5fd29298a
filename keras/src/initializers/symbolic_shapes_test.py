import inspect
import itertools
import random
import unittest

import numpy as np
import pytest
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import backend
from keras.src import initializers
from keras.src import models
from keras.src import ops
from keras.src import testing
from keras.src.utils.module_utils import tensorflow as tf

MODES = ("function", "xla", "v1_graph")
FAN_MODES = ("fan_in", "fan_out", "fan_avg")
DISTRIBUTIONS = ("uniform", "truncated_normal", "untruncated_normal")


def mixed(dims, shape):
    """An int64 tensor, an int32 tensor, an int, and so on."""
    return [
        (tf.cast(dims[i], "int64"), dims[i], n)[i % 3]
        for i, n in enumerate(shape)
    ]


FORMS = (
    mixed,
    lambda dims, shape: dims,
    lambda dims, shape: tf.cast(dims, "int64"),
    lambda dims, shape: (dims[0], *shape[1:]),
    lambda dims, shape: [*shape[:-1], tf.cast(dims[-1], "int64")],
)


def run(mode, fn, shape):
    """Returns `fn(dims)`, where `dims` is `shape` but unknown while tracing."""
    spec = tf.TensorSpec([None] * (len(shape) + 1))
    carrier = np.zeros([0, *shape], "float32")
    if mode == "v1_graph":
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            x = tf.compat.v1.placeholder(spec.dtype, spec.shape)
            return session.run(fn(tf.shape(x)[1:]), {x: carrier})
    traced = tf.function(
        lambda x: fn(tf.shape(x)[1:]),
        input_signature=[spec],
        jit_compile=mode == "xla",
        autograph=False,
    )
    return tf.nest.map_structure(lambda t: t.numpy(), traced(carrier))


def scaling(mode, distribution, scale=2.0, **kwargs):
    return initializers.VarianceScaling(scale, mode, distribution, 7, **kwargs)


def orthogonal():
    initializer = initializers.get("orthogonal")
    return type(initializer)(gain=1.5, seed=3)


def shaped_cases():
    """The initializers that look at their shape."""
    return [initializers.Identity(gain=2.0), initializers.GlorotUniform(seed=1)]


def plain_cases():
    """The initializers that hand their shape to an op."""
    return [
        initializers.Zeros(),
        initializers.Ones(),
        initializers.Constant(2.5),
        initializers.Constant(np.arange(5.0)),
        initializers.RandomUniform(-2.0, 3.0, seed=1),
        initializers.RandomNormal(1.0, 2.0, seed=1),
        initializers.TruncatedNormal(1.0, 2.0, seed=1),
    ]


@unittest.skipUnless(
    backend.backend() == "tensorflow", "Other backends trace static shapes."
)
class ComparisonTestCase(testing.TestCase, parameterized.TestCase):
    def assert_like_static(self, mode, shape, cases, forms, dtype="float32"):
        def draw(shapes):
            return [[case(s, dtype) for s in shapes] for case in cases]

        # Apart, so that the compiler cannot serve both with one computation,
        # and equally often, since XLA can round a repeated draw otherwise.
        statics = run(mode, lambda _: draw([shape] * len(forms)), shape)
        symbolics = run(
            mode, lambda dims: draw([f(dims, shape) for f in forms]), shape
        )
        for case, *results in zip(cases, statics, symbolics):
            message = f"{case} {case.get_config()} {dtype} {shape} {mode}"
            for static, symbolic in zip(*results):
                self.assertEqual(symbolic.dtype, static.dtype, message)
                self.assertEqual(symbolic.shape, static.shape, message)
                if dtype == "float64":
                    # `random.uniform` rounds a Python bound to float32.
                    np.testing.assert_allclose(
                        symbolic, static, rtol=2e-7, err_msg=message
                    )
                else:
                    self.assertEqual(
                        symbolic.tobytes(), static.tobytes(), message
                    )


class SymbolicShapeTest(ComparisonTestCase):
    def test_like_static(self):
        cases = [*shaped_cases(), orthogonal()]
        cases.append(scaling("fan_in", "truncated_normal", scale=3))
        self.assert_like_static("function", (3, 5), cases, [mixed])

    @parameterized.parameters("int32", "int64")
    def test_variables_in_a_shape(self, dtype):
        cases = [*shaped_cases(), orthogonal(), *plain_cases()]
        sizes = [
            tf.Variable(3, dtype=dtype),
            backend.Variable(np.array(3), dtype=dtype, trainable=False),
        ]
        for case in cases:
            for rows in sizes:
                self.assertAllClose(case((rows, 5)), case((3, 5)))
        forms = [lambda dims, shape, n=n: (n, 5) for n in sizes]
        self.assert_like_static("function", (3, 5), cases, forms)

    def test_mixed_dtypes_reach_the_ops(self):
        self.assert_like_static("function", (3, 5), plain_cases(), [mixed])

    @parameterized.parameters(("int16", "int64"), ("int64", "uint8"))
    def test_other_integers_beside_int64(self, first, second):
        def form(dims, shape):
            return tf.cast(dims[0], first), tf.cast(dims[1], second)

        cases = [*shaped_cases(), orthogonal(), *plain_cases()]
        self.assert_like_static("function", (3, 5), cases, [form])

    def test_tensor_as_scale(self):
        case = scaling("fan_in", "uniform")
        expected = case((3, 5))
        case.scale = ops.convert_to_tensor(case.scale)
        self.assertAllClose(run("function", case, (3, 5)), expected)

    def test_identity_takes_what_eye_takes(self):
        shape = (ops.convert_to_tensor(3), None)
        self.assertAllClose(initializers.Identity()(shape), np.eye(3))

    def test_identity_takes_any_single_integer(self):
        def draw(dims):
            shapes = (dims[:1], 2), (dims[0], np.int8(2))
            return [initializers.Identity()(shape) for shape in shapes]

        expected = np.array([np.eye(3, 2)] * 2)
        self.assertAllClose(np.array(draw(tf.constant([3]))), expected)
        self.assertAllClose(np.array(run("function", draw, (3,))), expected)

    def test_variable_is_read_in_each_call(self):
        shape = tf.Variable([3, 5])
        glorot = initializers.GlorotUniform()
        draw = tf.function(lambda: glorot(shape))
        self.assertEqual(draw().shape, (3, 5))
        shape.assign([4, 2])
        self.assertEqual(draw().shape, (4, 2))

    @parameterized.product(jit_compile=[False, True], any_batch=[False, True])
    def test_initializer_in_a_compiled_call(self, jit_compile, any_batch):
        signature = [tf.TensorSpec([None, 50], "int32")] if any_batch else None

        class Net(models.Model):
            @tf.function(jit_compile=jit_compile, input_signature=signature)
            def call(self, ids):
                glorot = initializers.get("glorot_uniform")
                return glorot((tf.shape(ids)[0], 128))

        net = Net()
        for rows in (32, 500):
            values = net(tf.zeros([rows, 50], "int32"))
            self.assertEqual(values.shape, (rows, 128))
            limit = np.sqrt(6 / (rows + 128))
            self.assertBetween(np.abs(values).max() / limit, 0.99, 1.000001)
        traces = net.call.experimental_get_tracing_count()
        self.assertEqual(traces, 1 if any_batch else 2)

    def test_unusable_shapes_are_clear_errors(self):
        initializer = initializers.GlorotUniform()
        with tf.Graph().as_default():
            dim = tf.compat.v1.placeholder("int32", [])
            with self.assertRaisesRegex(ValueError, "number of dim.*ensure"):
                initializer(tf.compat.v1.placeholder("int32", [None]))
            for bad in (None, tf.cast(dim, "float32")):
                with self.assertRaisesRegex(TypeError, "Dimension 1.*integer"):
                    initializer((dim, bad))


class EagerShapeTest(testing.TestCase):
    def test_tensors_in_a_shape(self):
        shape = (ops.convert_to_tensor(3), 5)
        for initializer in (scaling("fan_avg", "uniform"), orthogonal()):
            self.assertAllClose(initializer(shape), initializer((3, 5)))


@pytest.mark.slow
class SweepTest(ComparisonTestCase):
    @parameterized.parameters(*MODES)
    def test_every_form(self, mode):
        self.assert_like_static(mode, (3, 5), shaped_cases(), FORMS)

    @parameterized.parameters(*MODES)
    def test_every_form_reaches_the_ops(self, mode):
        self.assert_like_static(mode, (3, 5), plain_cases(), FORMS)

    @parameterized.parameters(
        ("function", "bfloat16"), ("function", "float16"), ("xla", "float16")
    )
    def test_orthogonal_in_half_precision(self, mode, dtype):
        try:
            run("function", lambda _: orthogonal()((2, 2), "bfloat16"), ())
        except TypeError:
            self.skipTest("`Orthogonal` takes no bfloat16 on a static shape.")
        for shape in [(2, 2049), (2048, 2)][: 1 if mode == "xla" else 2]:
            self.assert_like_static(mode, shape, [orthogonal()], [mixed], dtype)

    @parameterized.parameters(*MODES)
    def test_variance_scaling_options(self, mode):
        pairs = itertools.product(FAN_MODES, DISTRIBUTIONS)
        cases = [scaling(*pair) for pair in pairs]
        self.assert_like_static(mode, (3, 2, 4, 5), cases, [mixed])

    @unittest.skipUnless(
        "input_axes"
        in inspect.signature(initializers.VarianceScaling).parameters,
        "This release has no `input_axes`.",
    )
    def test_variance_scaling_axes(self):
        axes = {"input_axes": [0], "output_axes": [1, -1]}
        cases = [scaling(mode, "uniform", **axes) for mode in FAN_MODES]
        self.assert_like_static("xla", (3, 2, 4, 5), cases, [mixed])

    @parameterized.product(
        mode=MODES[:2], dtype=["float16", "bfloat16", "float64"]
    )
    def test_fan_beyond_float16(self, mode, dtype):
        cases = [scaling("fan_avg", name) for name in DISTRIBUTIONS]
        self.assert_like_static(mode, (140001, 1), cases, [mixed], dtype)

    @parameterized.parameters(*MODES)
    def test_orthogonal_wide_tall_and_kernel(self, mode):
        # All factorize a 9x8 matrix, which XLA then compiles once.
        shapes = [(8, 9), (9, 8), (2, 2, 2, 9)]

        def draw(dims):
            parts = dims[:2], dims[1:3], dims[3:]
            return [orthogonal()(f(*a)) for f, *a in zip(FORMS, parts, shapes)]

        statics = run(mode, lambda _: [orthogonal()(s) for s in shapes], ())
        symbolics = run(mode, draw, (8, 9, 8, 2, 2, 2, 9))
        for symbolic, static in zip(symbolics, statics):
            self.assertEqual(symbolic.dtype, static.dtype)
            np.testing.assert_array_equal(symbolic, static)

    @parameterized.product(mode=MODES[:2], shape=[(0, 4), (4, 0)])
    def test_zero_size(self, mode, shape):
        cases = [scaling(name, "uniform") for name in FAN_MODES]
        cases += [orthogonal(), initializers.Identity()]
        for values in run(mode, lambda dims: [f(dims) for f in cases], shape):
            self.assertEqual(values.shape, shape)

    def test_random_shapes_and_options(self):
        rng = random.Random(105334)
        for _ in range(12):
            shape = tuple(rng.randint(0, 9) for _ in range(rng.randint(1, 5)))
            options = rng.choice(FAN_MODES), rng.choice(DISTRIBUTIONS)
            self.assert_like_static(
                rng.choice(MODES),
                shape,
                [scaling(*options, scale=rng.uniform(0.1, 9.0))],
                [rng.choice(FORMS)],
                rng.choice(["float16", "bfloat16", "float32", "float64"]),
            )


if __name__ == "__main__":
    absltest.main()
