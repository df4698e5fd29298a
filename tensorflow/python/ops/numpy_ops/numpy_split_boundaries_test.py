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
"""Tests `split` at indices, with lengths that are not static."""

from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.ops.numpy_ops import np_array_ops
from tensorflow.python.platform import test


class NumpySplitBoundariesTest(util.TestCase):
  def test_unknown_length(self):
    fn = util.with_gradient(lambda x: np_array_ops.hsplit(x, [1, 4]))
    self.assertLikeEager(fn, [util.uniform(2, 3)], [util.uniform(3, 6)])

  def test_tensor_for_an_index(self):
    def fn(x, i):
      return np_array_ops.split(x, [2, i])

    self.assertLikeEager(fn, [util.uniform(5), 9], [util.uniform(6), 4])
    self.assertFailsWhenRun("smaller than the previous", fn, util.uniform(5), 1)

  def test_unknown_number_of_indices(self):
    with self.assertRaisesRegex(ValueError, "number of indices"):
      util.trace(np_array_ops.split, [util.uniform(5), [1, 2]])

  def test_captured(self):
    x = util.uniform(4)
    self.assertTakesCaptured(lambda i: np_array_ops.split(x, [i]), 2)


if __name__ == "__main__":
  test.main()
