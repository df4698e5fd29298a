"""Tests `fit` on batches that the replicas share unevenly."""

import numpy as np
import tensorflow as tf
import tf_keras as keras
from absl.testing import parameterized
from tensorflow.python.distribute import loss_scale_test_util as util


class Penalty(keras.layers.Layer):
    def call(self, x):
        self.add_loss(tf.reduce_mean(x**2))
        return x


def weights_after_fit(strategy, loss, *middle):
    """Two replicas get 3 + 2 rows twice, and then 1 + 0."""
    x = np.random.RandomState(0).randn(11, 3).astype("float32")
    with strategy.scope():
        dense = keras.layers.Dense(
            2, kernel_initializer="ones", kernel_regularizer="l2"
        )
        model = keras.Sequential([dense, *(make() for make in middle)])
        model.compile("sgd", loss)
    model.fit(x, x[:, :2], batch_size=5, shuffle=False, verbose=0)
    return model.get_weights()


class UnevenBatchLossTest(tf.test.TestCase, parameterized.TestCase):
    def assert_like_one_device(self, *args):
        self.assertAllClose(
            weights_after_fit(util.mirrored(2), *args),
            weights_after_fit(tf.distribute.get_strategy(), *args),
        )

    def test_mean_with_additional_losses(self):
        self.assert_like_one_device("mse", Penalty)

    def test_scalar_that_is_scaled_by_hand_stays_right(self):
        def loss(y, y_pred):
            count = tf.distribute.get_strategy().num_replicas_in_sync
            return tf.reduce_sum((y - y_pred) ** 2) / 5 * count

        self.assert_like_one_device(loss)


if __name__ == "__main__":
    tf.test.main()
