"""Tests losses of the user's on uneven batches, with patched TensorFlow."""

import functools
import warnings

import pytest
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import losses
from keras.src import models
from keras.src.backend.tensorflow import distribute_test_util as util

pytestmark = pytest.mark.slow


def setUpModule():
    pytest.importorskip("tensorflow.python.distribute.uneven_batches")
    util.split_cpu()


class Decorated(models.Sequential):
    @tf.function
    def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
        return super().compute_loss(x, y, y_pred, sample_weight)


class OwnLoss(models.Sequential):
    def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
        return losses.MeanSquaredError()(y, y_pred)


class OwnStep(models.Sequential):
    def train_step(self, data):
        x, y = data
        with tf.GradientTape() as tape:
            loss = losses.MeanSquaredError()(y, self(x))
        weights = self.trainable_weights
        self.optimizer.apply(tape.gradient(loss, weights), weights)
        self.metrics[0].update_state(loss)
        return {"loss": self.metrics[0].result(), "of_batch": loss}


CLASSES = {cls.__name__: cls for cls in (Decorated, OwnLoss, OwnStep)}


def fit(name, strategy):
    """Two replicas get 3 + 2 rows twice, and then 1 + 0."""
    with strategy.scope():
        model = CLASSES[name](util.dense_model(kernel_regularizer="l2").layers)
        model.build((None, 4))
        model.compile("sgd", "mse")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*replica")
        return util.fit(model, *util.arrays(11), batch_size=5)


def loop(strategy):
    with strategy.scope():
        model = util.dense_model()
        model.compile("sgd")
        model.optimizer.build(model.trainable_weights)
    loss_fn = losses.MeanSquaredError()

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = loss_fn(y, model(x))
        model.optimizer.apply(tape.gradient(loss, model.trainable_weights))

    data = tf.data.Dataset.from_tensor_slices(util.arrays(11)).batch(5)
    if strategy.num_replicas_in_sync == 1:
        strategy = tf.distribute.get_strategy()
    run = tf.function(lambda batch: strategy.run(step, batch), autograph=False)
    for batch in strategy.experimental_distribute_dataset(data):
        run(batch)
    return model.get_weights()


class UnevenBatchesTest(parameterized.TestCase):
    @parameterized.parameters(*CLASSES)
    def test_fit(self, name):
        util.assert_like_one_device(functools.partial(fit, name))

    def test_custom_loop(self):
        util.assert_like_one_device(loop)

    @parameterized.parameters(((4, 2), 5), ((2, 2), 19 / 3))
    def test_mean_over_tokens(self, lengths, expected):
        """One row of ones, and two of threes."""
        strategy, loss = util.mirrored(2), losses.MeanSquaredError()
        parts = tf.ones((1, lengths[0], 1)), tf.fill((2, lengths[1], 1), 3.0)
        x = strategy.experimental_distribute_values_from_function(
            lambda replica: parts[replica.replica_id_in_sync_group]
        )
        spec = [tf.TensorSpec((None, None, 1))] * 2
        nested = tf.function(loss.__call__, spec, autograph=False)

        def step(x):
            shares = strategy.run(
                lambda x: (loss(x, 0 * x), nested(x, 0 * x)), (x,)
            )
            return strategy.reduce("SUM", shares, None)

        for run in step, tf.function(step, autograph=False):
            util.assert_same([v.numpy() for v in run(x)], [expected] * 2)

    def test_workers(self):
        cases = {"loop": loop, "fit": functools.partial(fit, "Decorated")}
        workers = util.Workers(cases)
        for name, case in cases.items():
            expected = case(util.one_device())
            for result in workers.results(name):
                util.assert_same(result, expected)


if __name__ == "__main__":
    absltest.main()
