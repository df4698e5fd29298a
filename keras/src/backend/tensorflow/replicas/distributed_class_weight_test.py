"""Tests `class_weight` with a dataset that is distributed already."""

import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import losses
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.trainers import data_adapters


def setUpModule():
    util.split_cpu()


X, Y = util.arrays(12)
LABELS = Y.argmax(1)


def train(strategy, data):
    with strategy.scope():
        model = util.dense_model()
        model.compile("sgd", losses.SparseCategoricalCrossentropy(True))
    return util.fit(model, data, class_weight={0: 1.0, 1: 3.0})["weights"]


class DistributedClassWeightTest(parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.rows = tf.data.Dataset.from_tensor_slices((X, LABELS))
        self.strategy = util.mirrored(2)

    def assert_trains_like_one_device(self, data):
        util.assert_same(
            train(self.strategy, data),
            train(util.one_device(), self.rows.batch(4)),
        )

    def test_distributed_dataset(self):
        data = self.strategy.experimental_distribute_dataset(self.rows.batch(4))
        self.assert_trains_like_one_device(data)
        self.assertLen(next(iter(data)), 2)

    def test_function_is_not_called_again(self):
        made = [self.rows.batch(2)]
        data = self.strategy.distribute_datasets_from_function(
            lambda _: made.pop()
        )
        if not data_adapters.is_tf_dataset(data):
            self.skipTest("This Keras takes no datasets from a function.")
        self.assert_trains_like_one_device(data)

    def test_sample_weights_are_refused_as_in_a_plain_dataset(self):
        rows = self.rows.map(lambda x, y: (x, y, 1.0))
        data = self.strategy.experimental_distribute_dataset(rows.batch(4))
        with self.assertRaisesRegex(ValueError, "at the same time"):
            train(self.strategy, data)


if __name__ == "__main__":
    absltest.main()
