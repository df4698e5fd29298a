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
import threading
import warnings

import numpy as np

from tensorflow.python.distribute import loss_scale_test_util as util
from tensorflow.python.eager import backprop
from tensorflow.python.eager import def_function
from tensorflow.python.eager import test
from tensorflow.python.framework import constant_op
from tensorflow.python.framework import dtypes
from tensorflow.python.framework import tensor_spec
from tensorflow.python.module import module
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import script_ops
from tensorflow.python.saved_model import load
from tensorflow.python.saved_model import save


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


def _loss_of(keras):
  """Returns a function for a loss of 3.0, scaled as `fit` would scale it."""
  if hasattr(keras, "ops"):
    loss = keras.losses.MeanAbsoluteError()
    return lambda: loss(array_ops.zeros([2, 1]), array_ops.fill([2, 1], 3.0))
  # The losses of Keras 2 leave this step to `fit`.
  utils = sys.modules[keras.losses.Loss.__module__].losses_utils
  return lambda: utils.scale_loss_for_distribution(constant_op.constant(3.0))


def _exported(layer):
  exported = module.Module()
  exported.serve = util.function(
      lambda x: layer(x), input_signature=[tensor_spec.TensorSpec([None, 1])]
  )
  return exported


class KerasLossTest(util.TestCase):

  def setUp(self):
    super().setUp()
    if not _PACKAGES:
      self.skipTest("Keras 3.0 to 3.7 does not share losses among replicas.")

  def test_each_count_gets_its_own_trace(self):
    for keras in _PACKAGES.values():
      for jit_compile in (False, True):
        loss = util.function(_loss_of(keras), jit_compile)
        for replicas in (2, 4):
          self.assertAllClose(util.total(util.mirrored(replicas), loss), 3.0)

  def test_loss_traced_in_scope_warns_with_another_count(self):
    for keras in _PACKAGES.values():
      strategy = util.mirrored(2)
      with strategy.scope():
        loss = util.function(_loss_of(keras)).get_concrete_function()
        size = util.function(lambda s=strategy: 8 * s.num_replicas_in_sync)
        size = size.get_concrete_function()
      with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*num_replicas_in_sync")
        self.assertAllClose(util.total(strategy, loss), 3.0)
        self.assertAllEqual(size(), 16)
        with self.assertRaisesRegex(RuntimeWarning, "=2 but .*=4,"):
          util.total(util.mirrored(4), loss)
        with self.assertRaisesRegex(RuntimeWarning, "=2 but .*=1,"):
          loss()

  def test_py_function(self):
    for keras in _PACKAGES.values():
      loss = _loss_of(keras)

      def recorded(loss=loss):
        with backprop.GradientTape():
          return script_ops.eager_py_func(loss, [], dtypes.float32)

      self.assertAllClose(util.total(util.mirrored(2), recorded), 3.0)

  def test_loss_in_py_function_that_no_tape_records_is_whole(self):
    if not hasattr(_PACKAGES.get("keras"), "ops"):
      self.skipTest("This needs Keras 3.8 or later.")
    self.assertAllClose(self.in_py_function(_loss_of(_PACKAGES["keras"])), 3.0)

  def in_py_function(self, body):
    """Returns the mean of `body()` over two replicas, which must not warn."""
    lock = threading.Lock()

    def locked():
      with lock:
        return body()

    with warnings.catch_warnings():
      warnings.filterwarnings("error", ".*num_replicas_in_sync")
      total = util.total(
          util.mirrored(2),
          lambda: script_ops.eager_py_func(locked, [], dtypes.float32),
      )
    return total / 2

  def test_model_in_py_function(self):
    x = np.ones((4, 3), np.float32)
    for keras in _PACKAGES.values():
      dense = keras.layers.Dense(1, kernel_initializer="ones")
      model = keras.Sequential([keras.Input((3,)), dense])
      model.compile("sgd", "mse")
      weights = model.get_weights()

      def body(model=model, weights=weights):
        model.set_weights(weights)
        model.fit(x, x[:, :1], verbose=0)
        loss = model.evaluate(x, x[:, :1], verbose=0)
        return float(loss + model.predict(x, verbose=0).sum())

      self.assertAllClose(self.in_py_function(body), body())

  def test_metric_in_py_function(self):
    y_true, y_pred = array_ops.zeros([2, 1]), array_ops.fill([2, 1], 2.0)
    for keras in _PACKAGES.values():
      for body in (
          keras.losses.MeanSquaredError(),
          lambda t, p: util.nn.compute_average_loss((t - p)[:, 0] ** 2),
      ):

        def fn(*args, body=body):
          return array_ops.reshape(
              script_ops.eager_py_func(body, args, dtypes.float32), []
          )

        strategy = util.mirrored(2)
        with strategy.scope():
          metric = keras.metrics.MeanMetricWrapper(fn)

        def step(strategy=strategy, metric=metric):
          strategy.run(metric.update_state, (y_true, y_pred))

        util.function(step)()
        self.assertAllClose(metric.result(), 4.0)

  def test_exported_model_with_add_loss_is_silent(self):
    for keras in _PACKAGES.values():

      class Penalized(keras.layers.Layer):

        def call(self, x, keras=keras):
          self.add_loss(keras.losses.MeanSquaredError()(x, 2.0 * x))
          self.add_loss(util.nn.scale_regularization_loss(x))
          return 2.0 * x

      exported = _exported(Penalized())
      path = self.create_tempdir().full_path
      save.save(exported, path)
      loaded = load.load(path)
      with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*num_replicas_in_sync")
        total = util.total(util.mirrored(2), lambda m=loaded: m.serve([[1.0]]))
      self.assertAllClose(total, [[4.0]])

  def test_concrete_function_warns(self):
    for keras in _PACKAGES.values():
      loss = def_function.function(_loss_of(keras)).get_concrete_function()
      with self.assertWarnsRegex(RuntimeWarning, "=1 but .*=2,"):
        util.total(util.mirrored(2), loss)

  def test_fit_is_silent_and_matches_one_device(self):
    x = np.random.RandomState(0).randn(16, 3).astype(np.float32)
    for keras in _PACKAGES.values():
      kernels = []
      for strategy in (util.getters.get_strategy(), util.mirrored(2)):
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
  test.main()
