"""Tests `add_loss` around synchronized `BatchNormalization`, on replicas."""

import numpy as np
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import layers
from keras.src import models
from keras.src import testing
from keras.src.backend.tensorflow import distribute_test_util as util

X = np.random.RandomState(0).randn(6, 4, 3).astype("float32")


def setUpModule():
    util.split_cpu()


class AddsReplicaId(layers.Layer):
    def __init__(self):
        super().__init__()
        self.supports_masking = True

    def call(self, x):
        context = tf.distribute.get_replica_context()
        replica = context.replica_id_in_sync_group if context else 0
        self.add_loss(tf.cast(replica, "float32"))
        return x


class SyncLossesTest(testing.TestCase, parameterized.TestCase):
    @parameterized.parameters(False, True)
    def test_each_replica_has_its_own_losses(self, masked):
        strategy = util.mirrored(2)
        with strategy.scope():
            stack = [layers.Input(X.shape[1:]), *[layers.Masking()] * masked]
            for _ in range(2):
                stack.append(AddsReplicaId())
                stack.append(layers.BatchNormalization(synchronized=True))
            model = models.Sequential([*stack, AddsReplicaId()])

        def replica_step():
            model(X, training=True)
            return tf.stack(model.losses)

        losses = strategy.experimental_local_results(strategy.run(replica_step))
        self.assertEqual(np.array(losses).tolist(), [[0, 0, 0], [1, 1, 1]])


if __name__ == "__main__":
    absltest.main()
