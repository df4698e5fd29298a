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
"""Tests softmax with a tensor for its axis."""

from absl.testing import parameterized

from tensorflow.python.framework import constant_op
from tensorflow.python.ops import nn_ops
from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.platform import test


class SoftmaxTensorAxisTest(util.TestCase):
  @parameterized.parameters("softmax_v2", "log_softmax_v2")
  def test_axes(self, name):
    fn, x = getattr(nn_ops, name), util.uniform(2, 3, 4)
    calls = [[x, axis] for axis in (0, 2, -1, -2)]
    self.assertLikeEager(util.with_gradient(fn), *calls)
    self.assertFailsWhenRun("out of bounds", fn, x, 3)

  @parameterized.parameters(0, -1)
  def test_constant(self, axis):
    def fn(x):
      return nn_ops.softmax_v2(x, constant_op.constant(axis))

    self.assertLikeEager(fn, [util.uniform(2, 3)], xla=False)

  def test_captured(self):
    x = util.uniform(2, 3)
    self.assertTakesCaptured(lambda axis: nn_ops.softmax_v2(x, axis), 0)


if __name__ == "__main__":
  test.main()
