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
