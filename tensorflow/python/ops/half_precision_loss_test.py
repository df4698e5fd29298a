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
"""Tests that losses are summed and divided in float32 at least."""

from absl.testing import parameterized
import numpy as np
import tensorflow as tf


def setUpModule():
  tf.config.set_logical_device_configuration(
      tf.config.list_physical_devices("CPU")[0],
      [tf.config.LogicalDeviceConfiguration()] * 4,
  )


_MODES = (
    ("eager", lambda fn: fn),
    ("function", lambda fn: tf.function(fn, autograph=False)),
    ("xla", lambda fn: tf.function(fn, autograph=False, jit_compile=True)),
)


def _full(count, value, dtype):
  return tf.cast(tf.fill([count], value), dtype)


@parameterized.named_parameters(*_MODES)
class HalfPrecisionTest(tf.test.TestCase, parameterized.TestCase):

  def assert_rounded(self, actual, expected, dtype):
    self.assertEqual(actual.dtype, dtype)
    self.assertAllEqual(actual, tf.cast(expected, dtype))

  def test_sum_beyond_float16(self, mode):
    loss = mode(tf.nn.compute_average_loss)(_full(4096, 30.0, tf.float16))
    self.assert_rounded(loss, 30.0, tf.float16)

  def test_count_that_bfloat16_cannot_hold(self, mode):
    loss = mode(tf.nn.compute_average_loss)(_full(257, 3.0, tf.bfloat16))
    self.assert_rounded(loss, 3.0, tf.bfloat16)

  def test_weighted_loss_beyond_float16(self, mode):
    losses = _full(4, 1000.0, tf.float16)
    loss = mode(tf.nn.compute_average_loss)(losses, [100.0, 0.0, 0.0, 0.0])
    self.assert_rounded(loss, 25000.0, tf.float16)

  def test_batch_size_beyond_float16(self, mode):
    def loss_and_gradient(losses):
      with tf.GradientTape() as tape:
        tape.watch(losses)
        loss = tf.nn.compute_average_loss(losses, global_batch_size=70000)
      return loss, tape.gradient(loss, losses)

    loss, gradient = mode(loss_and_gradient)(_full(7, 1000.0, tf.float16))
    self.assert_rounded(loss, 0.1, tf.float16)
    self.assert_rounded(gradient, [1 / 70000] * 7, tf.float16)

  def test_regularization_sum_beyond_float16(self, mode):
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    half = _full(2048, 30.0, tf.float16)
    whole = tf.concat([half, half], 0)
    for losses in (whole, [half, half]):
      scale = mode(tf.nn.scale_regularization_loss)
      shares = strategy.run(lambda f=scale, x=losses: f(x))
      self.assert_rounded(shares.values[0], 61440.0, tf.float16)

  def test_other_dtypes_keep_their_bits(self, mode):
    def formula(x):
      total = tf.reduce_sum(x)
      return tf.math.divide_no_nan(total, tf.cast(1024, x.dtype)), total / 1

    def ours(x):
      return tf.nn.compute_average_loss(x), tf.nn.scale_regularization_loss(x)

    values = np.random.RandomState(0).rand(1024) * 100
    for dtype in (np.float32, np.float64):
      x = tf.constant(values.astype(dtype))
      for actual, expected in zip(mode(ours)(x), mode(formula)(x)):
        self.assert_rounded(actual, expected, x.dtype)

  def test_other_inputs_keep_their_types(self, mode):
    def ours():
      return (
          tf.nn.compute_average_loss([1, 2]),
          tf.nn.scale_regularization_loss([]),
          tf.nn.scale_regularization_loss(tf.ragged.constant([[1.0], [2.0]])),
      )

    average, empty, ragged = mode(ours)()
    self.assert_rounded(average, 1.5, tf.float64)
    self.assert_rounded(empty, 0.0, tf.float32)
    self.assert_rounded(ragged, 3.0, tf.float32)


if __name__ == "__main__":
  tf.test.main()
