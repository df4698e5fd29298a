"""Tests the order of predictions on more than ten worker processes."""

import numpy as np
import pytest
from absl.testing import absltest

from keras.src import layers
from keras.src import models
from keras.src.backend.tensorflow import distribute_test_util as util

# The second batch leaves most of the workers without a row.
X = np.arange(25, dtype="float32")[:, None]


def setUpModule():
    util.split_cpu()


def predict(strategy):
    with strategy.scope():
        model = models.Sequential([layers.Input((1,)), layers.Identity()])
    return model.predict(X, batch_size=22, verbose=0)


@pytest.mark.slow
class OutputsTest(absltest.TestCase):
    def test_eleven_workers(self):
        for result in util.Workers({"x": predict}, count=11).results("x"):
            util.assert_same(result, X)


if __name__ == "__main__":
    absltest.main()
