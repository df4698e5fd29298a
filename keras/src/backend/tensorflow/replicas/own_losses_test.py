"""Tests a `Loss` that a custom step calls, on several replicas."""

import tensorflow as tf
from absl.testing import absltest

from keras.src import losses
from keras.src import metrics
from keras.src import models
from keras.src.backend.tensorflow import distribute_test_util as util


def setUpModule():
    util.split_cpu()


class OwnStep(models.Sequential):
    def __init__(self, layers):
        super().__init__(layers)
        self.loss_fn = losses.MeanSquaredError()
        self.tracker = metrics.Mean(name="mean")

    def train_step(self, data):
        x, y = data
        with tf.GradientTape() as tape:
            loss = self.loss_fn(y, self(x))
        weights = self.trainable_weights
        self.optimizer.apply(tape.gradient(loss, weights), weights)
        self.tracker.update_state(loss)
        return {"mean": self.tracker.result(), "of_batch": loss}


class OwnLossesTest(absltest.TestCase):
    def test_logs_are_the_whole_loss(self):
        def case(strategy):
            with strategy.scope():
                model = OwnStep(util.dense_model().layers)
                model.compile("sgd")
            return util.fit(model, *util.arrays(8), batch_size=4)

        util.assert_like_one_device(case)

    def test_empty_replica_gives_zero(self):
        loss, empty = losses.MeanSquaredError(), tf.zeros((0, 2))
        strategy = util.mirrored(2)
        shares = strategy.run(lambda: loss(empty, empty))
        util.assert_same(strategy.reduce("SUM", shares, None).numpy(), 0.0)


if __name__ == "__main__":
    absltest.main()
