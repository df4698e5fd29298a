"""Tests programs that need several of the patches for replicas."""

import pytest
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import losses
from keras.src import ops
from keras.src.backend.tensorflow import distribute_test_util as util


def setUpModule():
    util.split_cpu()


@pytest.mark.slow
class AllTogetherTest(parameterized.TestCase):
    @parameterized.parameters(False, True)
    def test_metrics_that_give_one_number(self, run_eagerly):
        def plain_mean(y, y_pred):
            return ops.mean(y_pred)

        def case(strategy):
            with strategy.scope():
                model = util.dense_model()
                metrics = [
                    losses.MeanAbsoluteError(),
                    losses.MeanSquaredError("sum"),
                    plain_mean,
                ]
                model.compile(
                    "sgd", "mse", metrics=metrics, run_eagerly=run_eagerly
                )
            # Batches of 3 + 2 rows, and of 1 + 0.
            return util.fit(model, *util.arrays(11), batch_size=5)

        util.assert_like_one_device(case)


if __name__ == "__main__":
    absltest.main()
