"""Tests Keras's use of TensorFlow's private names."""

import subprocess
import sys
import threading
from unittest import mock

import pytest
from absl.testing import absltest

from keras.src.backend.tensorflow import internals
from keras.src.backend.tensorflow import strategies_test_util

# Imports Keras anew while TensorFlow lacks every name that Keras looks up.
WITHOUT_NAMES = """
import sys, warnings
import tensorflow as tf
from keras.src.backend.tensorflow import internals

for name in [name for name in sys.modules if name.split(".")[0] == "keras"]:
    # Older releases cannot register their types with optree twice.
    if name not in (internals.__name__, "keras.src.tree.optree_impl"):
        del sys.modules[name]
for name in internals.NAMES:
    internals.NAMES[name] += "_renamed"
    vars(internals).pop(name, None)
import keras
from keras.src.backend.tensorflow.compiled_call import recomputation

warnings.simplefilter("always")
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(
    cpu, [tf.config.LogicalDeviceConfiguration()] * 2
)
x = tf.ones((4, 2))

def fit(strategy):
    with strategy.scope():
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
        model.compile("sgd", "mse")
    model.fit(x, x, verbose=0)

class Compiled(keras.Model):
    def __init__(self):
        super().__init__()
        self.dense = keras.layers.Dense(2)

    @tf.function
    def call(self, x):
        return self.dense(x)

print("plain", file=sys.stderr)
fit(tf.distribute.get_strategy())
print("features", file=sys.stderr)
Compiled()(x)
assert tf.function(lambda v: v + 1)(keras.Variable(1.0)) == 2
recomputation.recompute_grad(tf.sin)(x)
assert (v := keras.Variable(1.0)).ref() == v.ref()
fit(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]))
"""


def setUpModule():
    strategies_test_util.split_cpu()


class InternalsTest(absltest.TestCase):
    def test_this_release_has_every_name(self):
        found = {name: getattr(internals, name) for name in internals.NAMES}
        self.assertEmpty([n for n in found if found[n] is internals.MISSING])

    def test_replica_threads_have_their_attributes(self):
        feature, seen = internals.Feature("test", "ReplicaThread"), []

        def replica():
            seen.append(internals.replica_thread(feature).replica_id)
            thread = threading.current_thread()
            with mock.patch.dict(vars(thread)):
                del thread.graph
                with self.assertWarnsRegex(UserWarning, "Thread.graph"):
                    self.assertIsNone(internals.replica_thread(feature))

        strategies_test_util.mirrored(2).run(replica)
        self.assertEqual(seen, [0, 1])

    @pytest.mark.slow
    def test_only_the_features_that_lack_a_name_say_so(self):
        command = [sys.executable, "-c", WITHOUT_NAMES]
        done = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        plain, features = done.stderr.split("features\n")
        self.assertNotIn("Keras cannot", plain)
        for feature in ("compiled `call`", "as a variable", "`build`", "weigh"):
            self.assertRegex(features, f"Keras cannot .*{feature}.*, because")
        self.assertRegex(features, "Keras cannot repeat")
        self.assertRegex(features, "Keras cannot lead")


if __name__ == "__main__":
    absltest.main()
