"""Tests metric functions that give one number, on several replicas."""

import numpy as np
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import losses
from keras.src import ops
from keras.src.backend.tensorflow import distribute_test_util as util


def setUpModule():
    util.split_cpu()


class MetricWeightsTest(parameterized.TestCase):
    @parameterized.parameters(False, True)
    def test_metrics_that_give_one_number(self, run_eagerly):
        def plain_mean(y, y_pred):
            return ops.mean(y_pred)

        def case(strategy):
            with strategy.scope():
                model = util.dense_model()
                metrics = [
                    losses.MeanSquaredError("sum"),
                    plain_mean,
                ]
                model.compile(
                    "sgd", "mse", metrics=metrics, run_eagerly=run_eagerly
                )
            # Batches of 2 + 2 rows, and of 1 + 0.
            return util.fit(model, *util.arrays(9), batch_size=4)["epochs"]

        util.assert_like_one_device(case)

    def test_ignore_class_in_a_metric_warns(self):
        metric = losses.SparseCategoricalCrossentropy(True, ignore_class=0)
        with util.mirrored(2).scope():
            model = util.dense_model()
            model.compile("sgd", metric, metrics=[metric])
        x, y = util.arrays(6)[0], np.arange(6) % 2
        with self.assertWarnsRegex(UserWarning, "ignore_class"):
            model.evaluate(x, y, verbose=0)


if __name__ == "__main__":
    absltest.main()
