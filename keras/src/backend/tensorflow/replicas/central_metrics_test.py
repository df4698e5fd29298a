"""Tests the metrics of a model under `CentralStorageStrategy`."""

import tensorflow as tf
from absl.testing import absltest

from keras.src.backend.tensorflow import distribute_test_util as util


def setUpModule():
    util.split_cpu()


class CentralMetricsTest(absltest.TestCase):
    def test_earlier_batches_count_once(self):
        def case(strategy):
            with strategy.scope():
                model = util.dense_model()
                model.compile("sgd", "mse", metrics=["mae"])
            result = util.fit(model, *util.arrays(12), batch_size=6, epochs=2)
            return result["weights"], result["epochs"]

        devices = ["CPU:0", "CPU:1"]
        strategy = tf.distribute.experimental.CentralStorageStrategy(devices)
        util.assert_same(case(strategy), case(util.one_device()))


if __name__ == "__main__":
    absltest.main()
