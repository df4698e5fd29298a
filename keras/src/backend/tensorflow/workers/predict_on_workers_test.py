"""Tests the order of predictions on two real worker processes."""

import os
import tempfile

import numpy as np
import tensorflow as tf
from absl.testing import absltest

from keras.src.backend.tensorflow import distribute_test_util as util


def setUpModule():
    util.split_cpu()


X, _ = util.arrays(13)


def predict_files(strategy):
    with strategy.scope():
        model = util.dense_model()
    with tempfile.TemporaryDirectory() as folder:
        paths = [os.path.join(folder, name) for name in "ab"]
        for path, rows in zip(paths, (X[:8], X[8:])):
            np.savetxt(path, rows)
        data = tf.data.TextLineDataset(paths).map(
            lambda line: tf.reshape(
                tf.strings.to_number(tf.strings.split(line)), [4]
            )
        )
        return model.predict(data.batch(4), verbose=0)


class PredictOnWorkersTest(absltest.TestCase):
    def test_rows_of_several_files_keep_their_order(self):
        expected = predict_files(util.one_device())
        for result in util.Workers({"files": predict_files}).results("files"):
            util.assert_same(result, expected)


if __name__ == "__main__":
    absltest.main()
