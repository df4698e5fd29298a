"""Tests the logs of a step on two real worker processes."""

import tensorflow as tf
from absl.testing import absltest

from keras.src import layers
from keras.src import models
from keras.src.backend.tensorflow import distribute_test_util as util


def setUpModule():
    util.split_cpu()


class LogsItsReplica(models.Sequential):
    def train_step(self, data):
        index = tf.distribute.get_replica_context().replica_id_in_sync_group
        return {"index": tf.cast(index, "float32")}

    test_step = train_step


def logs(strategy):
    with strategy.scope():
        model = LogsItsReplica([layers.Input((4,)), layers.Dense(2)])
        model.compile("sgd", "mse")
    return [
        step(*util.arrays(4), return_dict=True)
        for step in (model.train_on_batch, model.test_on_batch)
    ]


class ReduceWorkerLogsTest(absltest.TestCase):
    def test_scalars_are_averaged_over_the_workers(self):
        for result in util.Workers({"logs": logs}).results("logs"):
            util.assert_same(result, [{"index": 0.5}] * 2)


if __name__ == "__main__":
    absltest.main()
