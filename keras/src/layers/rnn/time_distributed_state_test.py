import pytest

from keras.src import layers
from keras.src import models
from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats
from keras.src.backend.common.dimensions_test_util import trace
from keras.src.utils.module_utils import tensorflow as tf


class TimeDistributedStateTest(dimensions_test_util.TestCase):
    def check(self, inner, jit_compile=False, inner_shape=(3,)):
        layer = layers.TimeDistributed(inner)
        layer.build((None, None, *inner_shape))

        def step(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = layer(x, training=True)
                loss = ops.sum(y**3) + sum(layer.losses)
            return y, loss, tape.gradient(loss, x)

        # As many rows as steps, so that only the state can differ.
        self.assertLikeEager(
            step,
            floats(4, 4, *inner_shape),
            floats(3, 3, *inner_shape),
            shapes=[(None, None, *inner_shape)],
            layer=layer,
            jit_compile=jit_compile,
            tolerance=1e-3,
        )

    def test_dropout_draws_a_mask_for_each_step(self):
        self.check(layers.Dropout(0.5, seed=1))

    def test_batch_normalization_is_updated_by_each_step(self):
        self.check(layers.BatchNormalization(momentum=0.5), jit_compile=True)

    def test_each_step_adds_its_loss(self):
        self.check(models.Sequential([layers.ActivityRegularization(l2=1.0)]))

    def test_an_inner_loop(self):
        self.check(layers.SimpleRNN(2), inner_shape=(2, 3))

    @pytest.mark.slow
    def test_an_inner_loop_under_xla(self):
        self.check(layers.LSTM(2), jit_compile=True, inner_shape=(2, 3))

    @pytest.mark.slow
    def test_an_inner_loop_that_draws(self):
        self.check(layers.SimpleRNN(2, dropout=0.5), inner_shape=(2, 3))

    def loops(self, inner, training=False):
        layer = layers.TimeDistributed(inner)
        layer.build((None, None, 2, 3))
        traced = trace(
            lambda x: layer(x, training=training), (None, None, 2, 3)
        )
        graph = traced.get_concrete_function().graph
        own = {op.name for op in graph.get_operations() if "While" in op.type}
        bodies = graph.as_graph_def().library.function
        nested = [n for f in bodies for n in f.node_def if "While" in n.op]
        self.assertNotIn("pfor", " ".join(own))
        return len(own) + len(nested)

    def test_an_rnn_takes_all_steps_as_one_batch(self):
        x = layers.Input((2, 3))
        y = layers.Bidirectional(layers.SimpleRNN(2))(layers.Masking()(x))
        self.assertEqual(self.loops(layers.LSTM(2, dropout=0.5)), 1)
        self.assertEqual(self.loops(models.Model(x, layers.Dense(2)(y))), 2)

    def test_an_rnn_that_draws_goes_step_by_step(self):
        self.assertEqual(self.loops(layers.SimpleRNN(2, dropout=0.5), True), 2)

    def test_statistics_before_an_rnn_go_step_by_step(self):
        inner = [layers.BatchNormalization(), layers.SimpleRNN(2)]
        self.assertEqual(self.loops(models.Sequential(inner), True), 2)

    def test_inference_moves_the_seeds_as_far_as_eagerly(self):
        layer = layers.TimeDistributed(layers.SimpleRNN(2, dropout=0.5))
        shape = (None, None, 2, 3)
        layer.build(shape)
        x = floats(2, 3, 2, 3)
        self.assertLikeEager(layer, x, shapes=[shape], layer=layer)

    def test_an_rnn_with_other_numbers_of_rows_and_steps(self):
        layer = layers.TimeDistributed(layers.GRU(2, return_sequences=True))
        masked = dimensions_test_util.RELEASE >= (3, 9)
        self.assertLikeEager(
            lambda x: layer(x, mask=x[..., 0] > 0.3 if masked else None),
            floats(2, 5, 4, 3),
            floats(3, 1, 2, 3),
            shapes=[(None, None, None, 3)],
        )

    def test_layers_that_mix_rows_see_one_step_at_a_time(self):
        class SimpleRNN(layers.SimpleRNN):
            def call(self, x):
                return super().call(x - ops.mean(x, axis=0))

        def centered(x):
            return x - ops.mean(x, axis=0)

        steps = layers.Input((2, 3), batch_size=2)
        joined = ops.reshape(steps, (2, -1, 6))
        mixing = layers.Dense(2, activation=layers.Softmax(axis=0))
        for inner in (
            models.Model(steps, layers.SimpleRNN(2)(joined)),
            models.Sequential([layers.SimpleRNN(2), mixing]),
            SimpleRNN(2),
            layers.SimpleRNN(2, activation=centered),
            models.Sequential([layers.SimpleRNN(2), layers.Softmax(axis=0)]),
        ):
            self.assertLikeEager(
                layers.TimeDistributed(inner),
                floats(2, 3, 2, 3),
                shapes=[(None, None, 2, 3)],
            )

    def test_stateless_call(self):
        inner = [
            layers.BatchNormalization(momentum=0.5),
            layers.Dropout(0.5, seed=1),
            layers.ActivityRegularization(l2=1.0),
        ]
        # Without an outer model, each eager step clears the earlier losses.
        steps = layers.TimeDistributed(models.Sequential(inner))
        layer = models.Sequential([layers.Input((None, 3)), steps])

        def step(x):
            y, state, losses = layer.stateless_call(
                [v + 1 for v in layer.trainable_variables],
                [v + 1 for v in layer.non_trainable_variables],
                x,
                training=True,
                return_losses=True,
            )
            return y, state, sum(losses)

        self.assertLikeEager(
            step, floats(4, 4, 3), shapes=[(None, None, 3)], layer=layer
        )

    def test_shape_inference_changes_no_state(self):
        class Outer(layers.Layer):
            def __init__(self):
                super().__init__()
                self.steps = layers.TimeDistributed(layers.BatchNormalization())

            def call(self, x):
                return self.steps(self.steps(x, training=True), training=True)

        outer = Outer()
        self.assertEqual(outer(layers.Input((None, 3))).shape, (None, None, 3))
        self.assertAllClose(outer.steps.layer.moving_variance, [1.0] * 3)

    def test_a_layer_without_state_is_still_vectorized(self):
        layer = layers.TimeDistributed(layers.Dense(2))
        layer.build((None, None, 3))
        graph = trace(layer, (None, None, 3)).get_concrete_function().graph
        self.assertIn("MatMul", {op.type for op in graph.get_operations()})
