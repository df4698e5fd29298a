"""Tests that a model gives with `remat` what it gives without."""

import collections
import gc
import types
import weakref

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized
from tensorflow.python.eager import context

from keras.src import backend
from keras.src import layers
from keras.src import metrics
from keras.src import models
from keras.src import random
from keras.src import version
from keras.src.backend.tensorflow.compiled_call import layers_test_util as util
from keras.src.backend.tensorflow.compiled_call import (
    recomputation_test_util as law,
)
from keras.src.utils.rng_utils import set_random_seed

remat = law.remat


class Counting(layers.Layer):
    """Has a metric, and draws from the global seed generator."""

    def __init__(self):
        super().__init__()
        self.total = metrics.Sum()

    def call(self, x):
        self.total.update_state(x)
        return x * random.uniform((3,))


class InLoop(layers.Layer):
    def __init__(self):
        super().__init__()
        self.dropout = layers.Dropout(0.2)

    def call(self, x):
        body = lambda y: (self.dropout(y),)  # noqa: E731
        return tf.while_loop(lambda _: True, body, (x,), maximum_iterations=2)[
            0
        ]


class FilledInBuild(layers.Layer):
    def build(self, shape):
        self.table = self.add_weight((3,), "zeros", trainable=False)
        self.count = self.add_weight((), "zeros", trainable=False)
        self.table.assign([1.0, 2.0, 3.0])
        self.count.assign(5.0)

    def call(self, x):
        self.count.assign_add(1.0)
        return x * self.table * self.count


def regularized():
    return [layers.Dense(3, activity_regularizer="l2"), layers.Dropout(0.5)]


def with_helper():
    inner = law.stateful()
    for layer in inner:
        layer(util.X)
    block = util.wrap_helper(*inner)
    block.built = True  # Shape inference would trace the helper for inference.
    return block


BLOCKS = {
    "plain": lambda: law.chain(*law.stateful()),
    "compiled": lambda: util.wrap(*law.stateful()),
    "helper": with_helper,
    "nested": lambda: law.chain(
        layers.Dropout(0.2), law.Twice(law.chain(*law.stateful()), remat)
    ),
    "metric": Counting,
    "loop": InLoop,
    "losses": lambda: law.chain(*regularized()),
    "compiled_losses": lambda: util.wrap(*regularized()),
    "assigned_kernel": lambda: layers.SpectralNormalization(layers.Dense(3)),
}


class RematTest(law.TestCase):
    @parameterized.product(block=list(BLOCKS), mode=["eager", "graph"])
    def test_blocks(self, block, mode):
        if block == "assigned_kernel" and version.__version__[:4] == "3.0.":
            self.skipTest("Keras 3.0 cannot train this layer at all.")
        self.assert_same_steps(remat, BLOCKS[block], mode)

    @parameterized.product(block=["plain", "losses"], mode=["xla", "call"])
    @pytest.mark.slow
    def test_compiled_around(self, block, mode):
        self.assert_same_steps(remat, BLOCKS[block], mode)

    def test_xla_inside(self):
        block = lambda: util.wrap(*law.stateful(), jit_compile=True)  # noqa: E731
        self.assert_same_steps(remat, block, "eager")

    @parameterized.parameters("eager", "graph")
    def test_two_replicas(self, mode):
        def block():
            synchronized = layers.BatchNormalization(synchronized=True)
            compiled = util.wrap(layers.Dropout(0.3))
            return law.chain(*law.stateful(), synchronized, compiled)

        self.assert_same_steps(remat, block, mode, strategy=self.strategy)

    def test_built_in_the_first_run(self):
        self.assert_same_steps(remat, FilledInBuild, "eager", build=False)

    @parameterized.parameters("eager", "graph")
    def test_masks(self, mode):
        def block():
            return layers.BatchNormalization()

        x = np.stack([util.X, util.X[::-1] * [[1], [1], [0], [0]]], 1)
        self.assert_same_steps(
            remat, block, mode, x=x, around=(layers.Masking, law.pooling)
        )

    @parameterized.product(
        jit_compile=[False, True], dtype=["float32", "mixed_bfloat16"]
    )
    @pytest.mark.slow
    def test_scope_in_fit(self, jit_compile, dtype):
        # Keras cannot add a half-precision penalty to the loss.
        penalty = "l2" if dtype == "float32" else None

        def model():
            return [
                layers.Dense(3, dtype=dtype, activity_regularizer=penalty),
                layers.BatchNormalization(dtype=dtype),
                layers.Dropout(0.5),
            ]

        self.assert_same_fit(model, util.X, jit_compile=jit_compile)

    @pytest.mark.slow
    def test_scope_in_fit_on_two_replicas(self):
        with self.strategy.scope():
            self.assert_same_fit(law.stateful, util.X, jit_compile=False)

    def test_scope_around_a_masked_rnn(self):
        def model():
            return [
                layers.Embedding(4, 3, mask_zero=True),
                layers.GRU(3, dropout=0.5, recurrent_dropout=0.5),
            ]

        ids = np.array([[1, 2, 0], [3, 0, 0], [1, 1, 2], [2, 3, 0]])
        self.assert_same_fit(model, ids, run_eagerly=True)

    def assert_same_fit(self, make_layers, x, **options):
        results = []
        for mode in (None, "full"):
            set_random_seed(0)
            with law.remat_scope(mode):
                inner = make_layers()
            model = models.Sequential([layers.Input(x.shape[1:]), *inner])
            model.compile("sgd", "mse", **options)
            history = model.fit(x, util.X, epochs=2, shuffle=False, verbose=0)
            state = [v.numpy() for v in model.variables]
            results.append([history.history["loss"], *state])
        self.assert_same(*results)

    @parameterized.parameters(False, True)
    def test_other_arguments_and_results(self, compiled):
        def f(x, name, keep, scale=None):
            return {
                name: tf.where(keep, x * scale, 0),
                "keep": keep,
                "no": None,
            }

        def gradients(x, scale):
            with tf.GradientTape() as tape:
                tape.watch([x, scale])
                y = remat(f)(x, "y", x > 0, scale=scale)
            self.assertIsNone(y["no"])
            return tape.gradient(y["y"], [x, scale])

        gradients = tf.function(gradients) if compiled else gradients
        result = gradients(tf.constant([2.0, -1.0]), tf.constant(3.0))
        self.assert_same(result, [[3, 0], 2])

    @parameterized.product(compiled=[False, True], keyword=[False, True])
    def test_ragged_and_sparse(self, compiled, keyword):
        def f(ragged, sparse):
            return ragged * tf.sparse.reduce_sum(sparse), sparse

        def gradients(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                ragged = tf.RaggedTensor.from_row_lengths(x, [2, 0])
                sparse = tf.SparseTensor([[0], [3]], x, [4])
                if keyword:
                    y, same = remat(f)(ragged=ragged, sparse=sparse)
                else:
                    y, same = remat(f)(ragged, sparse)
                loss = tf.reduce_sum(y) + same.values[0]
            return y.row_lengths(), loss, tape.gradient(loss, x)

        gradients = tf.function(gradients) if compiled else gradients
        result = gradients(tf.constant([1.0, 2.0]))
        self.assert_same(result, [[2, 0], 10, [7, 6]])

    def test_other_composite_as_a_keyword(self):
        x, data = tf.constant(2.0), tf.data.Dataset.from_tensors(3.0)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = remat(lambda x, data: x * next(iter(data)))(x, data=data)
        self.assertAllClose(tape.gradient(y, x), 3)

    @parameterized.product(
        kind=[backend.Variable, tf.Variable], compiled=[False, True]
    )
    def test_variable_as_an_argument(self, kind, compiled):
        w = kind(3.0)

        def gradient():
            with tf.GradientTape() as tape:
                y = remat(lambda given: given * w)(w)
            return tape.gradient(y, w)

        gradient = tf.function(gradient) if compiled else gradient
        self.assertAllClose(gradient(), 6)

    def test_warns_of_tensorflows_own_draws(self):
        @tf.function
        def step(x, seed):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = remat(lambda x: tf.nn.dropout(x, 0.5, seed=seed))(x)
            return y, tape.gradient(y, x)

        x = tf.ones(64)
        self.addCleanup(tf.random.set_seed, None)
        for global_seed in (None, 1):
            tf.random.set_seed(global_seed)
            fresh = tf.function(step.python_function)
            with self.assertWarnsRegex(UserWarning, "draws from `tf.random`"):
                self.assertNotAllClose(*fresh(x, None))
        with self.assert_no_warning():
            for _ in range(2):
                self.assertAllClose(*step(x, 1))

    def traced_gradient(self, f):
        @tf.function(
            autograph=False, input_signature=[tf.TensorSpec([None, 4])]
        )
        def gradient(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = remat(f)(x)
            return tape.gradient(y, x)

        return gradient(tf.ones((4, 4)))

    def test_no_warning_if_the_gradient_needs_no_draw(self):
        w, level = tf.Variable(2.0), tf.Variable(0.1, trainable=False)

        def noise(x):
            return tf.random.normal(tf.shape(x))

        for f in (
            lambda x: 2 * x + tf.random.normal(()),
            lambda x: w * x + level * tf.tanh(noise(x)),
            lambda x: tf.reshape(4 * (x - noise(x)) / 2, [-1])[::-1],
            lambda x: x + x * tf.ones(tf.shape(x + noise(x))),
            lambda x: 2 * x + tf.stop_gradient(tf.round(x + noise(x)) - x),
            lambda x: [2 * x, (x + noise(x)) ** 2][0],
        ):
            with self.assert_no_warning():
                self.assertAllClose(self.traced_gradient(f), np.full((4, 4), 2))

    def test_warning_if_the_gradient_needs_a_draw(self):
        w, plain = tf.Variable(2.0), tf.Variable(0.0, trainable=False)

        def through_a_variable(x):
            plain.assign(tf.random.normal(()))
            return x * plain

        def coins():
            return tf.random.normal([4]) > 0

        for f in (
            lambda x: x * tf.random.normal(()) + 1,
            lambda x: x + w * tf.random.normal(()),
            lambda x: tf.tanh(x + tf.random.normal(())),
            lambda x: x / (9 + tf.random.normal(())),
            lambda x: tf.where(coins(), x, 0.0),
            lambda x: x * tf.cast(tf.size(tf.where(coins())), "float32"),
            lambda x: tf.cond(coins()[0], lambda: x, lambda: -x),
            through_a_variable,
        ):
            with self.assertWarnsRegex(UserWarning, "draws from `tf.random`"):
                self.traced_gradient(f)

    @parameterized.product(compiled=[False, True], by_keyword=[False, True])
    def test_containers_that_nest_cannot_rebuild(self, compiled, by_keyword):
        class Named(collections.UserDict):
            def __init__(self, *, a):
                super().__init__(a=a)

        def cycle(a):
            container = {"a": a}
            container["self"] = container
            return container

        f = remat(lambda x, held: x * held[0]["a"] * held[1])

        def gradients(make, a):
            x, b = tf.constant(2.0), tf.constant(5.0)
            with tf.GradientTape() as tape:
                tape.watch([x, a] if tf.is_tensor(a) else [x])
                held = [make(a=a), b]
                y = f(x, held=held) if by_keyword else f(x, held)
            return tape.gradient(y, [x, a] if tf.is_tensor(a) else [x])

        def run(make, a):
            step = lambda: gradients(make, a())  # noqa: E731
            return (tf.function(step, autograph=False) if compiled else step)()

        makers = [
            lambda a: types.MappingProxyType({"a": a}),
            lambda a: {"a": a, 1: None},
        ]
        for make in (*makers, Named, cycle):
            self.assertAllClose(run(make, lambda: 3.0), [15.0])
        # As on stock, other keywords hide their tensors from the tape.
        for make in makers if by_keyword else (*makers, Named, cycle):
            self.assertAllClose(run(make, lambda: tf.constant(3.0)), [15, 10])

    def test_cudnn_without_dropout_draws_nothing(self):
        def rnn(x):
            state, weights = tf.zeros((1, 1, 1)), tf.zeros(16)
            return tf.raw_ops.CudnnRNN(
                input=x, input_h=state, input_c=state, params=weights
            )[0]

        @tf.function
        def gradient(x):
            return tf.gradients(remat(rnn)(x), x)

        with self.assert_no_warning():
            gradient.get_concrete_function(tf.zeros((1, 1, 1)))

    def test_second_derivative_names_the_function(self):
        w = tf.Variable(3.0)

        def square():
            return w * w

        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                y = remat(square)()
            first = inner.gradient(y, w)
        with self.assertRaisesRegex(NotImplementedError, "grad of square"):
            outer.gradient(first, w)

    def test_update_waits_for_the_second_run(self):
        w = backend.Variable(np.eye(3, dtype="float32"))

        @tf.function
        def step(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = tf.sin(remat(lambda x: x @ w)(x))
            dx, dw = tape.gradient(y, [x, w])
            w.value.assign_sub(dw, read_value=False)
            return dx

        # The race is rare, so look at the graph that really runs.
        context.enable_run_metadata()
        self.addCleanup(context.disable_run_metadata)
        step(tf.constant(util.X))
        (graphs,) = context.export_run_metadata().function_graphs
        nodes = {
            node.name: node for node in graphs.post_optimization_graph.node
        }
        earlier = [n for n in nodes.values() if n.op == "AssignSubVariableOp"]
        for node in earlier:
            inputs = [
                nodes[name.lstrip("^").split(":")[0]] for name in node.input
            ]
            earlier += [other for other in inputs if other not in earlier]
        reads = [node for node in nodes.values() if node.op == "ReadVariableOp"]
        self.assertGreaterEqual(len(reads), 2)
        self.assertEqual([n.name for n in reads if n not in earlier], [])

    def test_stateless_call(self):
        with law.remat_scope():
            dense = layers.Dense(1, use_bias=False)
        dense.build((None, 3))
        kernel = tf.ones((3, 1))
        with tf.GradientTape() as tape:
            tape.watch(kernel)
            y, _ = dense.stateless_call([kernel], [], util.X)
        self.assertAllClose(tape.gradient(y, kernel), util.X.sum(0)[:, None])

    def test_keeps_no_activation(self):
        dropout, w, references = layers.Dropout(0.5), backend.Variable(2.0), []

        def f(x):
            hidden = dropout(x * w, training=True)
            y = tf.square(hidden)
            references.extend(map(weakref.ref, (hidden, y)))
            return y

        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(remat(f)(tf.constant(util.X)))
        gc.collect()
        self.assertIsNone(references[0]())
        self.assertAllClose(tape.gradient(loss, w), loss)
        self.assertLen(references, 4)


if __name__ == "__main__":
    absltest.main()
