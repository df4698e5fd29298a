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
"""Tests the number of replicas that the body of a `tf.py_function` sees."""

from absl.testing import parameterized
import tensorflow as tf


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


def _in_py_function(body, *args):
  return tf.py_function(body, args, tf.float32)


def _loss(weight=1.0):
  return tf.nn.compute_average_loss(weight * tf.constant([3.0, 3.0]))


class PyFunctionTest(tf.test.TestCase, parameterized.TestCase):

  @parameterized.parameters(1, 2, 4)
  def test_loss(self, replicas):
    total = _total(_mirrored(replicas), lambda: _in_py_function(_loss))
    self.assertAllClose(total, 3.0)

  def test_eager_run(self):
    strategy = _mirrored(2)
    losses = strategy.run(lambda: _in_py_function(_loss))
    self.assertAllClose(strategy.reduce("SUM", losses, None), 3.0)

  def test_gradient(self):
    def gradient():
      weight = tf.constant(1.0)
      with tf.GradientTape() as tape:
        tape.watch(weight)
        loss = _in_py_function(_loss, weight)
      return tape.gradient(loss, weight)

    self.assertAllClose(_total(_mirrored(2), gradient), 3.0)

  def test_nested_functions(self):
    traced = tf.function(lambda: _in_py_function(_loss))
    self.assertAllClose(traced(), 3.0)
    total = _total(_mirrored(2), lambda: _in_py_function(traced))
    self.assertAllClose(total, 3.0)

  def test_body_is_still_outside_the_strategy(self):
    def body():
      return float(tf.distribute.has_strategy())

    self.assertEqual(_total(_mirrored(2), lambda: _in_py_function(body)), 0.0)

  def test_count_does_not_outlive_a_failing_body(self):
    def fail():
      raise ValueError("expected")

    outside = tf.function(lambda: _in_py_function(_loss))
    strategy = _mirrored(2)
    for _ in range(8):  # The executor picks the thread.
      with self.assertRaisesRegex(tf.errors.OpError, "expected"):
        _total(strategy, lambda: _in_py_function(fail))
      self.assertAllClose(outside(), 3.0)


if __name__ == "__main__":
  tf.test.main()
