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
"""Tests `repeat` with a tensor for `repeats`, on an array of static shape."""

from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.ops.numpy_ops import np_array_ops
from tensorflow.python.platform import test


class NumpyRepeatTensorCountsTest(util.TestCase):
  def test_tensor(self):
    def fn(repeats):
      return np_array_ops.repeat(util.uniform(2, 3), repeats, -1)

    self.assertLikeEager(fn, [0], [2])
    self.assertLikeEager(fn, [[2]], [[1, 0, 3]], xla=False)

  def test_tensor_in_a_list(self):
    def fn(n):
      return np_array_ops.repeat(util.uniform(2), [1, n])

    self.assertLikeEager(fn, [0], [2], xla=False)

  def test_captured(self):
    x = util.uniform(3)
    self.assertTakesCaptured(lambda n: np_array_ops.repeat(x, n), 2)


if __name__ == "__main__":
  test.main()
