"""Tests the logs of a step on several replicas."""

import pytest
import tensorflow as tf
from absl.testing import absltest

from keras.src import callbacks
from keras.src import layers
from keras.src import metrics
from keras.src import models
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.utils import rng_utils


def setUpModule():
    util.split_cpu()


class Custom(models.Sequential):
    def test_step(self, data):
        x, y = data
        self.metrics[1].update_state(y, self(x))
        self.metrics[0].update_state(1.0)
        logs = {metric.name: metric.result() for metric in self.metrics}
        # It has the name of a metric, but is something else.
        return {**logs, "loss": 5 * logs["loss"], "constant": tf.constant(3.0)}


def batch_logs(strategy, make_metrics, cls=models.Sequential):
    batches = []
    record = callbacks.LambdaCallback(
        on_test_batch_end=lambda _, logs: batches.append(dict(logs))
    )
    with strategy.scope():
        rng_utils.set_random_seed(0)
        model = cls([layers.Input((4,)), layers.Dense(2, "sigmoid")])
        model.compile("sgd", "mse", metrics=make_metrics())
    x, y = util.arrays(13)
    model.evaluate(x, (y > 0) * 1.0, 6, verbose=0, callbacks=[record])
    return batches


class ReplicaLogsTest(absltest.TestCase):
    def test_means(self):
        util.assert_like_one_device(lambda s: batch_logs(s, lambda: ["mae"]))

    @pytest.mark.slow
    def test_counts_and_ratios(self):
        def make():
            return [
                metrics.TruePositives(name="count"),
                metrics.AUC(num_thresholds=9, name="auc"),
            ]

        util.assert_like_one_device(lambda s: batch_logs(s, make), replicas=3)

    @pytest.mark.slow
    def test_custom_step(self):
        util.assert_like_one_device(
            lambda strategy: batch_logs(strategy, lambda: ["mae"], Custom)
        )


if __name__ == "__main__":
    absltest.main()
