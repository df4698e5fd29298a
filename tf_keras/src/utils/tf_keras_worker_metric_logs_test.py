"""Tests the logs of a batch on two worker processes."""

import sys

import numpy as np
import tensorflow as tf
import tf_keras as keras
from tensorflow.python.distribute import loss_scale_test_util as util


class Counting(keras.Sequential):
    def train_step(self, data):
        rows = tf.cast(tf.shape(data[0])[0], "float32")
        return {**super().train_step(data), "rows": rows}


def batch_logs(strategy):
    x, seen = np.arange(8.0)[:, None] / 8, []
    with strategy.scope():
        model = Counting([keras.layers.Dense(1, kernel_initializer="ones")])
        model.compile("sgd", "mse", metrics=["mae"])
    record = keras.callbacks.LambdaCallback(
        on_batch_end=lambda _, logs: seen.append(dict(logs))
    )
    model.fit(x, -x, batch_size=4, shuffle=False, verbose=0, callbacks=[record])
    return seen


class WorkerMetricLogsTest(tf.test.TestCase):
    def test_like_one_device(self):
        expected = batch_logs(tf.distribute.get_strategy())
        for logs in util.run_workers(__file__):
            for found, wanted in zip(logs, expected):
                self.assertAllClose(found, wanted)
            self.assertLen(logs, 2)


if __name__ == "__main__":
    if "--worker" in sys.argv:
        util.report(batch_logs(tf.distribute.MultiWorkerMirroredStrategy()))
    else:
        tf.test.main()
