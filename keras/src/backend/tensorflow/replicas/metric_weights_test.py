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

    def test_numbers_that_are_no_mean_over_rows(self):
        def spread(y, y_pred):
            return ops.max(y_pred) - ops.min(y_pred)

        def case(strategy):
            loss = losses.SparseCategoricalCrossentropy(True, ignore_class=0)
            with strategy.scope():
                model = util.dense_model()
                model.compile("sgd", loss, metrics=[loss, spread])
            x, y = util.arrays(7)[0], np.array([0, 0, 1, 1, 1, 0, 1])
            return model.evaluate(x, y, batch_size=6, verbose=0)

        util.assert_like_one_device(case)


if __name__ == "__main__":
    absltest.main()
