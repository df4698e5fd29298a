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
from unittest import mock

from absl.testing import parameterized
import numpy as np

from tensorflow.python.distribute import loss_scale_test_util as util
from tensorflow.python.eager import backprop
from tensorflow.python.framework import constant_op
from tensorflow.python.framework import ops
from tensorflow.python.platform import test as test_lib


@contextlib.contextmanager
def _strategy_hidden():
  """Keeps the replica context but hides its strategy, as nothing real does."""
  default = util.getters._get_default_strategy()
  with mock.patch.object(util.getters, "get_strategy", return_value=default):
    yield


class TestGetNumReplicasInSync(util.TestCase):

  def test_without_a_strategy(self):
    self.assertIs(util.nn._get_num_replicas_in_sync(), 1)

  def test_in_cross_replica_context(self):
    with util.mirrored(3).scope():
      self.assertEqual(util.nn._get_num_replicas_in_sync(), 3)

  @parameterized.product(replicas=[1, 2, 4], jit_compile=[False, True])
  def test_in_replica_context(self, replicas, jit_compile):
    count = util.function(util.nn._get_num_replicas_in_sync, jit_compile)
    self.assertEqual(
        util.total(util.mirrored(replicas), count), replicas * replicas
    )

  @parameterized.parameters(0, -1, True, 2.0, "2", (None,), (np.int64(2),))
  def test_invalid_count(self, count):
    context = mock.Mock(num_replicas_in_sync=count)
    with mock.patch.object(
        util.getters, "get_replica_context", lambda: context
    ):
      for fn in (
          util.nn._get_num_replicas_in_sync,
          lambda: util.nn.compute_average_loss([1.0]),
          lambda: util.nn.scale_regularization_loss([1.0]),
      ):
        with self.assertRaisesRegex(ValueError, "positive Python int"):
          fn()


class TestComputeAverageLossXLAContextMasking(util.TestCase):

  @parameterized.product(jit_compile=[False, True], hidden=[False, True])
  def test_losses_are_shared_among_replicas(self, jit_compile, hidden):
    def losses():
      with _strategy_hidden() if hidden else contextlib.nullcontext():
        return ops.convert_to_tensor(
            [
                util.nn.compute_average_loss([2.0, 4.0]),
                util.nn.compute_average_loss([2.0, 4.0], [1.0, 0.5]),
                util.nn.compute_average_loss([2.0, 4.0], global_batch_size=12),
                util.nn.scale_regularization_loss([2.0, 4.0]),
            ]
        )

    losses = util.function(losses, jit_compile)
    self.assertAllClose(
        util.total(util.mirrored(2), losses), [3.0, 2.0, 1.0, 6.0]
    )

  @parameterized.parameters(False, True)
  def test_gradient_is_that_of_one_device(self, jit_compile):
    def gradient():
      weight = constant_op.constant(1.0)
      with backprop.GradientTape() as tape:
        tape.watch(weight)
        loss = util.nn.compute_average_loss(weight * [2.0, 4.0])
      return tape.gradient(loss, weight)

    gradient = util.function(gradient, jit_compile)
    self.assertAllClose(util.total(util.mirrored(4), gradient), 3.0)


if __name__ == "__main__":
  test_lib.main()
