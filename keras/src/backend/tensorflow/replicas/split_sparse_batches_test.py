"""Tests how sparse batches are divided among replicas."""

import tensorflow as tf
from absl.testing import absltest

from keras.src import layers
from keras.src import models
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.utils import rng_utils


def setUpModule():
    util.split_cpu()


class SplitSparseBatchesTest(absltest.TestCase):
    def test_last_batch_leaves_a_replica_empty(self):
        x = tf.sparse.from_dense(tf.nn.relu(util.arrays(7)[0]))

        def case(strategy):
            with strategy.scope():
                rng_utils.set_random_seed(0)
                inputs = layers.Input((4,), sparse=True)
                model = models.Model(inputs, layers.Dense(2)(inputs))
            return model.predict(x, batch_size=6, verbose=0)

        util.assert_like_one_device(case)


if __name__ == "__main__":
    absltest.main()
