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
"""Tests the warning for traces that run with another number of replicas."""

import contextlib
import warnings

from absl.testing import parameterized
import numpy as np
import tensorflow as tf

from tensorflow.python.framework import convert_to_constants

_SPEC = tf.TensorSpec([2])
_X = np.float32([3.0, 3.0])


def setUpModule():
  tf.config.set_logical_device_configuration(
      tf.config.list_physical_devices("CPU")[0],
      [tf.config.LogicalDeviceConfiguration()] * 4,
  )


def _mirrored(replicas):
  return tf.distribute.MirroredStrategy([f"CPU:{i}" for i in range(replicas)])


def _total(strategy, fn):
  """Returns the sum of `fn()` over the replicas, from a new step function."""

  def step():
    return strategy.reduce("SUM", strategy.run(lambda: fn()), None)

  return tf.function(step, autograph=False)()


class _Model(tf.Module):

  def __init__(self):
    super().__init__()
    self.weight = tf.Variable(1.0)

  @tf.function(input_signature=[_SPEC])
  def loss(self, x):
    return tf.nn.compute_average_loss(self.weight * x)


def _concrete(fn, **kwargs):
  traced = tf.function(fn, autograph=False, **kwargs)
  concrete = traced.get_concrete_function(_SPEC)
  return lambda: concrete(tf.constant(_X))


def _average(x):
  return tf.nn.compute_average_loss(x)


class WarningTest(tf.test.TestCase, parameterized.TestCase):

  @contextlib.contextmanager
  def assert_warnings(self, *counts):
    """Expects one warning for each pair of a traced and a current count."""
    with warnings.catch_warnings(record=True) as caught:
      warnings.simplefilter("always")
      yield
    ours = [w for w in caught if w.category.__name__ == "ReplicaCountWarning"]
    self.assertLen(ours, len(counts))
    for warning, (traced, current) in zip(ours, counts):
      self.assertRegex(
          str(warning.message),
          f"={traced} but .*={current},.*global_batch_size",
      )

  def round_trip(self, model):
    path = self.create_tempdir().full_path
    tf.saved_model.save(model, path, signatures=model.loss)
    return tf.saved_model.load(path)

  @parameterized.parameters(False, True)
  def test_warns_once_per_function(self, jit_compile):
    first = _concrete(_average, jit_compile=jit_compile)
    second = _concrete(tf.nn.scale_regularization_loss)
    with self.assert_warnings():
      self.assertAllClose(first(), 3.0)
    with self.assert_warnings((1, 2), (1, 4)):
      _total(_mirrored(2), first)
      _total(_mirrored(2), first)
      _total(_mirrored(4), second)

  def test_eager_run(self):
    loss = _concrete(_average)
    with self.assert_warnings((1, 2)):
      _mirrored(2).run(loss)

  def test_traced_inside_and_called_outside(self):
    made = []
    _mirrored(2).run(lambda: made.append(_concrete(_average)))
    with self.assert_warnings():
      self.assertAllClose(_total(_mirrored(2), made[0]), 3.0)
    with self.assert_warnings((2, 1)):
      made[0]()

  def test_read_below_the_function(self):
    cached = tf.function(_average)
    cached(tf.constant(_X))
    for fn in (
        lambda x: cached(x),
        lambda x: tf.cond(x[0] > 0, lambda: _average(x), lambda: 0.0),
        lambda x: tf.map_fn(_average, x[None])[0],
        lambda x: x[0] / tf.distribute.get_strategy().num_replicas_in_sync,
    ):
      loss = _concrete(fn)
      with self.assert_warnings((1, 2)):
        _total(_mirrored(2), loss)

  def test_as_an_error_it_stops_every_call(self):
    loss = _concrete(_average)
    with warnings.catch_warnings(record=True) as caught:
      warnings.simplefilter("always")
      _total(_mirrored(2), _concrete(_average))
      (category,) = {
          w.category for w in caught if "global_batch_size" in str(w.message)
      }
      warnings.simplefilter("error", category)
      for _ in range(2):
        with self.assertRaises(category):
          _total(_mirrored(2), loss)

  def test_right_functions_are_silent(self):
    strategy = _mirrored(2)
    with self.assert_warnings():
      for fn in (
          lambda x: tf.reduce_sum(x) / 4,
          lambda x: tf.nn.compute_average_loss(x, global_batch_size=4),
          lambda x: tf.reduce_mean(x) / strategy.num_replicas_in_sync,
      ):
        self.assertAllClose(_total(strategy, _concrete(fn)), 3.0)
      retraced = tf.function(lambda: _average(_X))
      retraced()
      self.assertAllClose(_total(strategy, retraced), 3.0)

  def test_step_that_enters_the_strategy_itself_is_silent(self):
    strategy = _mirrored(2)

    def step(x):
      return strategy.reduce("MEAN", strategy.run(_average, (x,)), None)

    with self.assert_warnings():
      outside = _concrete(step)
      with strategy.scope():
        inside = _concrete(step)
        self.assertAllClose(outside(), 1.5)
      self.assertAllClose(inside(), 1.5)

  def test_saved_model_warns_after_each_saving(self):
    model = _Model()
    for _ in range(2):
      with self.assert_warnings():
        model = self.round_trip(model)
        self.assertAllClose(model.loss(_X), 3.0)
      with self.assert_warnings((1, 2)):
        _total(_mirrored(2), lambda m=model: m.loss(_X))

  def test_signature_of_a_saved_model_warns(self):
    model = self.round_trip(_Model())
    signature = model.signatures["serving_default"]
    with self.assert_warnings((1, 2)):
      _total(_mirrored(2), lambda: signature(x=tf.constant(_X))["output_0"])

  def test_saving_under_a_strategy_is_silent(self):
    model = self.round_trip(_Model())
    with self.assert_warnings(), _mirrored(2).scope():
      tf.saved_model.save(model, self.create_tempdir().full_path)

  def test_freezing_and_tflite(self):
    model = _Model()
    concrete = model.loss.get_concrete_function()
    with self.assert_warnings():
      frozen = convert_to_constants.convert_variables_to_constants_v2(concrete)
      self.assertAllClose(frozen(tf.constant(_X)), [3.0])
      converter = tf.lite.TFLiteConverter.from_concrete_functions(
          [concrete], model
      )
      self.assertEqual(converter.convert()[4:8], b"TFL3")

  def test_dataset(self):
    with self.assert_warnings():
      dataset = tf.data.Dataset.from_tensors(_X).map(_average)
      self.assertAllClose(list(dataset), [3.0])

  def test_v1_graph_gets_no_marker(self):
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
      self.assertAllClose(session.run(tf.function(_average)(_X)), 3.0)
    self.assertNotIn("num_replicas", str(graph.as_graph_def()))


if __name__ == "__main__":
  tf.test.main()
