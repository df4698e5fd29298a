"""Tests a model that is built on sparse or ragged inputs, on replicas."""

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
    with strategy.scope():
        rng_utils.set_random_seed(0)
        model = Densify()
        model.compile("sgd", "mse")
    return util.fit(model, x, util.arrays(6)[1], batch_size=6)["weights"]


class BuildOnCompositeInputsTest(absltest.TestCase):
    def test_sparse(self):
        x = tf.sparse.from_dense(tf.nn.relu(util.arrays(6)[0]))
        util.assert_like_one_device(lambda strategy: run(strategy, x))

    def test_ragged(self):
        x = tf.RaggedTensor.from_tensor(util.arrays(6)[0], [1, 4, 0, 2, 3, 1])
        util.assert_like_one_device(lambda strategy: run(strategy, x))


if __name__ == "__main__":
    absltest.main()
