"""Tests the types of logs and predictions on two real worker processes."""

import numpy as np
import tensorflow as tf
from absl.testing import absltest

from keras.src import models
from keras.src.backend.tensorflow import distribute_test_util as util


def setUpModule():
    util.split_cpu()


X = np.array([[0, 1], [200, 3], [4, 0]], "float32")
LOGGED = ("int32", "bfloat16", "uint8", "bool")


class Typed(models.Model):
    def call(self, x):
        words = tf.strings.as_string(tf.cast(x, "int32"))
        return {
            **{name: tf.cast(x, name) for name in LOGGED},
            "uint32": tf.cast(x, "uint32") + (2**32 - 201),
            "uint64": tf.cast(x, "uint64") + tf.constant(2**63, "uint64"),
            "complex64": tf.complex(x, -x),
            "string": tf.where(x > 0, words + b"\xff\0", ""),
        }

    def test_step(self, data):
        index = tf.distribute.get_replica_context().replica_id_in_sync_group
        logs = {name: tf.cast(index, name) for name in LOGGED}
        return {**logs, "python": 3}


def predict(strategy):
    with strategy.scope():
        model = Typed()
    # The second batch leaves a worker without a row.
    outputs = model.predict(X, batch_size=2, verbose=0)
    return {name: (v.dtype.name, v.tolist()) for name, v in outputs.items()}


def logs(strategy):
    with strategy.scope():
        model = Typed()
        model.compile()
    model.make_test_function()
    step = tf.function(lambda: model.test_function([X]))
    graph = step.get_concrete_function().graph.as_graph_def()
    nodes = [n for f in graph.library.function for n in f.node_def]
    reduced = {
        tf.as_dtype(node.attr["T"].type).name
        for node in (*graph.node, *nodes)
        if node.op == "CollectiveReduceV2"
    }
    return {name: float(value) for name, value in step().items()}, reduced


class DtypesTest(absltest.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.workers = util.Workers({"predict": predict, "logs": logs})

    def test_predictions_are_those_of_one_device(self):
        expected = predict(util.one_device())
        self.assertEqual(self.workers.results("predict"), [expected] * 2)

    def test_logs_are_averaged_in_types_that_a_gpu_takes(self):
        for means, reduced in self.workers.results("logs"):
            self.assertEqual(means, {**dict.fromkeys(LOGGED, 0.5), "python": 3})
            self.assertEqual(reduced, {"float32", "float64"})


if __name__ == "__main__":
    absltest.main()
