# Copyright 2026 The TensorFlow Authors. All Rights Reserved.
#
# Licensed under the Apache License, Version 2.0 (the "License");
# you may not use this file except in compliance with the License.
# You may obtain a copy of the License at
#
#     http://www.apache.org/licenses/LICENSE-2.0
#
# Unless required by applicable law or agreed to in writing, software
# distributed under the License is distributed on an "AS IS" BASIS,
# WITHOUT WARRANTIES OR CONDITIONS OF ANY KIND, either express or implied.
# See the License for the specific language governing permissions and
# limitations under the License.
# ==============================================================================
"""Tests the loss scale patches through Keras, which reads the count itself."""

import importlib.util
import sys
import warnings

from absl.testing import parameterized
import multi_worker_loss_scale_test as multi_worker
import numpy as np
import tensorflow as tf


def _packages():
  """The installed Keras packages that share a loss among replicas."""
  keras = importlib.import_module("keras")
  release = tuple(map(int, keras.__version__.split(".")[:2]))
  found = {} if (3, 0) <= release < (3, 8) else {"keras": keras}
  tf_keras = importlib.util.find_spec("tf_keras")
  if tf_keras and tf_keras.origin:
    found["tf_keras"] = importlib.import_module("tf_keras")
  return found


_PACKAGES = _packages()


def setUpModule():
  tf.config.set_logical_device_configuration(
      tf.config.list_physical_devices("CPU")[0],
      [tf.config.LogicalDeviceConfiguration()] * 4,
  )


def _mirrored(replicas):
  return tf.distribute.MirroredStrategy([f"CPU:{i}" for i in range(replicas)])


def _loss_of(keras):
  """Returns a function for a loss of 3.0, scaled as `fit` would scale it."""
  if hasattr(keras, "ops"):
    loss = keras.losses.MeanAbsoluteError()
    return lambda: loss(tf.zeros([2, 1]), tf.fill([2, 1], 3.0))
  # The losses of Keras 2 leave this step to `fit`.
  utils = sys.modules[keras.losses.Loss.__module__].losses_utils
  return lambda: utils.scale_loss_for_distribution(tf.constant(3.0))


def _work():
  strategy = tf.distribute.MultiWorkerMirroredStrategy()
  results = []
  for keras in _PACKAGES.values():
    for jit_compile in (False, True):
      loss = tf.function(_loss_of(keras), jit_compile=jit_compile)
      results += [float(loss()), multi_worker.total(strategy, loss)]
  multi_worker.report(results)


class KerasLossTest(tf.test.TestCase, parameterized.TestCase):

  def setUp(self):
    super().setUp()
    if not _PACKAGES:
      self.skipTest("Keras 3.0 to 3.7 does not share losses among replicas.")

  def test_early_trace_on_two_workers(self):
    for results in multi_worker.run_workers(__file__):
      self.assertAllClose(results, [3.0] * 4 * len(_PACKAGES))

  def test_py_function(self):
    for keras in _PACKAGES.values():
      loss = _loss_of(keras)
      total = multi_worker.total(
          _mirrored(2), lambda f=loss: tf.py_function(f, [], tf.float32)
      )
      self.assertAllClose(total, 3.0)

  def test_concrete_function_warns(self):
    for keras in _PACKAGES.values():
      loss = tf.function(_loss_of(keras)).get_concrete_function()
      with self.assertWarnsRegex(RuntimeWarning, "=1 but .*=2,"):
        multi_worker.total(_mirrored(2), loss)

  def test_fit_is_silent_and_matches_one_device(self):
    x = np.random.RandomState(0).randn(16, 3).astype(np.float32)
    for keras in _PACKAGES.values():
      kernels = []
      for strategy in (tf.distribute.get_strategy(), _mirrored(2)):
        with strategy.scope():
          dense = keras.layers.Dense(1, kernel_initializer="ones")
          model = keras.Sequential([keras.Input((3,)), dense])
          model.compile("sgd", "mse")
        with warnings.catch_warnings():
          warnings.filterwarnings("error", ".*num_replicas_in_sync")
          model.fit(x, x[:, :1], 8, epochs=2, shuffle=False, verbose=0)
          model.evaluate(x, x[:, :1], verbose=0)
        kernels.append(model.get_weights()[0])
      self.assertNotAllClose(kernels[0], np.ones((3, 1)))
      self.assertAllClose(kernels[1], kernels[0])


if __name__ == "__main__":
  if "--worker" in sys.argv:
    _work()
  else:
    tf.test.main()
