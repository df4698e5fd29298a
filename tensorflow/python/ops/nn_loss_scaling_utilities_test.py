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
"""Tests how the loss scaling utilities find the number of replicas."""

import contextlib
import sys
from unittest import mock

from absl.testing import parameterized
import numpy as np
import tensorflow as tf

# Found through their functions, which have moved between releases.
_nn = sys.modules[tf.nn.compute_average_loss.__module__]
_getters = sys.modules[tf.distribute.get_replica_context.__module__]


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


@contextlib.contextmanager
def _strategy_hidden():
  """Keeps the replica context but hides its strategy, as nothing real does."""
  default = _getters._get_default_strategy()
  with mock.patch.object(_getters, "get_strategy", return_value=default):
    yield


class TestGetNumReplicasInSync(tf.test.TestCase, parameterized.TestCase):

  def test_without_a_strategy(self):
    self.assertIs(_nn._get_num_replicas_in_sync(), 1)

  def test_in_cross_replica_context(self):
    with _mirrored(3).scope():
      self.assertEqual(_nn._get_num_replicas_in_sync(), 3)

  @parameterized.product(replicas=[1, 2, 4], jit_compile=[False, True])
  def test_in_replica_context(self, replicas, jit_compile):
    count = tf.function(
        lambda: _nn._get_num_replicas_in_sync(), jit_compile=jit_compile
    )
    self.assertEqual(_total(_mirrored(replicas), count), replicas * replicas)

  @parameterized.parameters(0, -1, True, 2.0, "2", (None,), (np.int64(2),))
  def test_invalid_count(self, count):
    context = mock.Mock(num_replicas_in_sync=count)
    with mock.patch.object(_getters, "get_replica_context", lambda: context):
      for fn in (
          _nn._get_num_replicas_in_sync,
          lambda: tf.nn.compute_average_loss([1.0]),
          lambda: tf.nn.scale_regularization_loss([1.0]),
      ):
        with self.assertRaisesRegex(ValueError, "positive Python int"):
          fn()


class TestComputeAverageLossXLAContextMasking(
    tf.test.TestCase, parameterized.TestCase
):

  @parameterized.product(jit_compile=[False, True], hidden=[False, True])
  def test_losses_are_shared_among_replicas(self, jit_compile, hidden):
    @tf.function(jit_compile=jit_compile)
    def losses():
      with _strategy_hidden() if hidden else contextlib.nullcontext():
        return tf.stack([
            tf.nn.compute_average_loss([2.0, 4.0]),
            tf.nn.compute_average_loss([2.0, 4.0], [1.0, 0.5]),
            tf.nn.compute_average_loss([2.0, 4.0], global_batch_size=12),
            tf.nn.scale_regularization_loss([2.0, 4.0]),
        ])

    self.assertAllClose(_total(_mirrored(2), losses), [3.0, 2.0, 1.0, 6.0])

  @parameterized.parameters(False, True)
  def test_gradient_is_that_of_one_device(self, jit_compile):
    @tf.function(jit_compile=jit_compile)
    def gradient():
      weight = tf.constant(1.0)
      with tf.GradientTape() as tape:
        tape.watch(weight)
        loss = tf.nn.compute_average_loss(weight * [2.0, 4.0])
      return tape.gradient(loss, weight)

    self.assertAllClose(_total(_mirrored(4), gradient), 3.0)


if __name__ == "__main__":
  tf.test.main()
