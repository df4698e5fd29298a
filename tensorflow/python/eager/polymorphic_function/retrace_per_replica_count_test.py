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
"""Tests that a `tf.function` keeps one trace per number of replicas."""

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


def _losses():
  return tf.stack([
      tf.nn.compute_average_loss([3.0, 3.0]),
      tf.nn.scale_regularization_loss([1.0, 2.0]),
  ])


class RetraceTest(tf.test.TestCase, parameterized.TestCase):

  @parameterized.product(counts=[(2, 4), (4, 2)], jit_compile=[False, True])
  def test_second_strategy_gets_its_own_scale(self, counts, jit_compile):
    losses = tf.function(_losses, jit_compile=jit_compile)
    for replicas in counts:
      self.assertAllClose(_total(_mirrored(replicas), losses), [3.0, 3.0])
    self.assertAllClose(losses(), [3.0, 3.0])

  def test_count_read_in_cross_replica_context(self):
    @tf.function
    def count():
      return tf.distribute.get_strategy().num_replicas_in_sync

    for replicas in (2, 4):
      with _mirrored(replicas).scope():
        self.assertEqual(count(), replicas)

  def test_same_count_reuses_the_traces(self):
    losses = tf.function(_losses)
    _total(_mirrored(2), losses)
    traces = losses.experimental_get_tracing_count()
    _total(_mirrored(2), losses)
    self.assertEqual(losses.experimental_get_tracing_count(), traces)

  def test_one_trace_without_a_strategy(self):
    losses = tf.function(_losses)
    losses()
    tf.function(lambda: losses())()
    _total(tf.distribute.get_strategy(), losses)
    self.assertEqual(losses.experimental_get_tracing_count(), 1)


if __name__ == "__main__":
  tf.test.main()
