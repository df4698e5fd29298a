"""Tests the logs of a custom step that logs its share of the loss."""

import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import models
from keras.src.backend.tensorflow import distribute_test_util as util


def setUpModule():
    util.split_cpu()


class Plain(models.Sequential):
    def train_step(self, data):
        x, y = data
        with tf.GradientTape() as tape:
            loss = self.compute_loss(y=y, y_pred=self(x))
        weights = self.trainable_weights
        self.optimizer.apply(tape.gradient(loss, weights), weights)
        self.metrics[0].update_state(loss)
        return {"loss": self.metrics[0].result(), "of_batch": loss}


class Decorated(Plain):
    train_step = tf.function(Plain.train_step)


def positive_only(y, y_pred):
    return tf.boolean_mask((y - y_pred) ** 2, y > 0)


class LossLogsTest(parameterized.TestCase):
    @parameterized.parameters(
        (Plain, "mse"), (Plain, positive_only), (Decorated, "mse")
    )
    def test_like_one_device(self, cls, loss):
        def case(strategy):
            with strategy.scope():
                model = cls(util.dense_model(kernel_regularizer="l2").layers)
                model.build((None, 4))
                model.compile("sgd", loss)
            return util.fit(model, *util.arrays(7), batch_size=6)

        util.assert_like_one_device(case)


if __name__ == "__main__":
    absltest.main()
