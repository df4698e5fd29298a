"""Tests uneven sparse and ragged batches, which take several patches."""

import pytest
import tensorflow as tf
from absl.testing import absltest

from keras.src import layers
from keras.src import models
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.utils import rng_utils


def setUpModule():
    util.split_cpu()


class Densify(models.Model):
    def __init__(self):
        super().__init__()
        self.dense = layers.Dense(2)

    def call(self, x):
        if isinstance(x, tf.SparseTensor):
            return self.dense(tf.reshape(tf.sparse.to_dense(x), (-1, 4)))
        return self.dense(x.to_tensor(shape=(None, 4)))


def run(strategy, x):
    """The last batch leaves a replica empty."""
    with strategy.scope():
        rng_utils.set_random_seed(0)
        model = Densify()
        model.compile("sgd", "mse")
    trained = util.fit(model, x, util.arrays(7)[1], batch_size=6)
    return trained, model.predict(x, batch_size=6, verbose=0)


class CompositeInputsTest(absltest.TestCase):
    def test_sparse(self):
        x = tf.sparse.from_dense(tf.nn.relu(util.arrays(7)[0]))
        util.assert_like_one_device(lambda strategy: run(strategy, x))

    @pytest.mark.slow
    def test_ragged(self):
        x = tf.RaggedTensor.from_tensor(
            util.arrays(7)[0], [1, 4, 0, 2, 3, 1, 2]
        )
        util.assert_like_one_device(lambda strategy: run(strategy, x))


if __name__ == "__main__":
    absltest.main()
