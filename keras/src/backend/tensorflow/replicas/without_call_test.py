"""Tests models that have a `train_step` and no `call`, on several replicas."""

import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import initializers
from keras.src import layers
from keras.src import metrics
from keras.src import models
from keras.src.backend.tensorflow import distribute_test_util as util


def setUpModule():
    util.split_cpu()


class Autoencoder(models.Model):
    def __init__(self, built):
        super().__init__()
        self.encoder, self.decoder = (
            layers.Dense(n, kernel_initializer=initializers.HeNormal(seed=n))
            for n in (2, 4)
        )
        self.tracker = metrics.Mean(name="error")
        if built:
            self.decoder(self.encoder(tf.ones((1, 4))))

    def errors(self, x):
        errors = tf.reduce_sum((self.decoder(self.encoder(x)) - x) ** 2, -1)
        self.tracker.update_state(errors)
        return errors

    def train_step(self, x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(self.errors(x)) / 8
        weights = self.trainable_weights
        self.optimizer.apply(tape.gradient(loss, weights), weights)
        return {"error": self.tracker.result()}

    def test_step(self, x):
        self.errors(x)
        return {"error": self.tracker.result()}


class WithoutCallTest(parameterized.TestCase):
    @parameterized.parameters(False, True)
    def test_like_one_device(self, built):
        def case(strategy):
            with strategy.scope():
                model = Autoencoder(built)
                model.compile("adam", "mse" if built else None)
            x = util.arrays(26)[0]
            result = util.fit(model, x, batch_size=8)
            error = model.evaluate(x, batch_size=8, verbose=0, return_dict=True)
            return result["weights"], result["epochs"], error

        util.assert_like_one_device(case)


if __name__ == "__main__":
    absltest.main()
