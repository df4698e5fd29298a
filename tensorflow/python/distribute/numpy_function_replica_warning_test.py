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
"""Tests the warning for a loss that `tf.numpy_function` scales wrongly."""

import warnings

from absl.testing import parameterized
import numpy as np

from tensorflow.python.distribute import loss_scale_test_util as util
from tensorflow.python.eager import test
from tensorflow.python.framework import dtypes
from tensorflow.python.ops import script_ops

_X = np.float32([3.0, 3.0])


def _in_numpy_function(body):
  return script_ops.numpy_function(
      lambda: np.float32(body()), [], dtypes.float32
  )


def _average():
  return util.nn.compute_average_loss(_X)


class _Metric:

  def update_state(self):
    return _in_numpy_function(_average)

  def result(self):
    pass


class NumpyFunctionTest(util.TestCase):

  def total(self, replicas, fn):
    """Returns the sum over the replicas, and the distinct warnings."""
    with warnings.catch_warnings(record=True) as caught:
      warnings.simplefilter("always")
      total = util.total(util.mirrored(replicas), fn)
    ours = [w for w in caught if w.category.__name__ == "ReplicaCountWarning"]
    return total, sorted({str(w.message) for w in ours})

  @parameterized.parameters(
      _average, lambda: util.nn.scale_regularization_loss(3.0)
  )
  def test_loss_keeps_its_value_and_warns(self, loss):
    total, messages = self.total(2, lambda: _in_numpy_function(loss))
    self.assertEqual(total, 6.0)
    self.assertLen(messages, 1)
    self.assertRegex(messages[0], "but 2 replicas .*global_batch_size")

  def test_way_out_is_right_and_silent(self):
    def loss():
      return util.nn.compute_average_loss(_X, global_batch_size=4)

    self.assertEqual(self.total(2, lambda: _in_numpy_function(loss)), (3.0, []))

  def test_one_replica_is_silent(self):
    self.assertEqual(
        self.total(1, lambda: _in_numpy_function(_average)), (3.0, [])
    )

  def test_metric_is_silent(self):
    self.assertEqual(self.total(2, _Metric().update_state), (6.0, []))

  def test_step_of_the_bodys_own_is_silent(self):
    def body():
      return util.getters.get_strategy().run(_average)

    self.assertEqual(self.total(2, lambda: _in_numpy_function(body)), (6.0, []))


if __name__ == "__main__":
  test.main()
