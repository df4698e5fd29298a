"""Tests unsynchronized `BatchNormalization` on a replica without rows."""

import numpy as np
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import layers
from keras.src import optimizers
from keras.src import testing
from keras.src.backend.tensorflow import distribute_test_util as util

X = np.random.RandomState(0).randn(5, 3).astype("float32")


def setUpModule():
    util.split_cpu()


def train(strategy, compiled):
    """Gives all rows to the first replica. Returns each replica's weights."""
    with strategy.scope():
        strategy = tf.distribute.get_strategy()
        layer = layers.BatchNormalization(momentum=0.5)
        layer.build(X.shape)
        optimizer = optimizers.SGD(0.1)
        optimizer.build(layer.trainable_weights)

    def replica_step(rows):
        i = tf.distribute.get_replica_context().replica_id_in_sync_group
        x = tf.constant(X)[: tf.where(i == 0, rows, 0)]
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.sin(layer(x, training=True)))
        optimizer.apply(tape.gradient(loss, layer.trainable_weights))
        return [tf.identity(v) for v in layer.weights]

    def step(rows):
        results = strategy.run(replica_step, (rows,))
        return strategy.experimental_local_results(results)

    run = tf.function(step, autograph=False) if compiled else step
    return run(tf.constant(len(X)))


class EmptyReplicaTest(testing.TestCase, parameterized.TestCase):
    @parameterized.parameters(True, False)
    def test_empty_replica_changes_nothing(self, compiled):
        full, empty = train(util.mirrored(2), compiled)
        (alone,) = train(util.one_device(), False)
        util.assert_same(full, alone)
        util.assert_same(empty, [*alone[:2], np.zeros(3), np.ones(3)])


if __name__ == "__main__":
    absltest.main()
