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
"""Tests `diag` and `diagonal` under XLA, for unknown sizes."""

from absl.testing import parameterized

from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.ops.numpy_ops import np_array_ops
from tensorflow.python.platform import test


class NumpyDiagonalsUnderXlaTest(util.TestCase):
  def test_vector(self):
    fn = util.with_gradient(lambda x: np_array_ops.diag(x, -2))
    self.assertLikeEager(fn, [util.uniform(4)])
    self.assertLikeEager(lambda x: np_array_ops.diag(x, 2), [util.uniform(0)])

  @parameterized.parameters("diag", "diagonal")
  def test_offset_outside(self, name):
    def fn(x):
      return getattr(np_array_ops, name)(x, 4)

    self.assertLikeEager(fn, *[[util.uniform(3, n)] for n in (9, 5, 0, 4)])

  def test_batch(self):
    fn = util.with_gradient(lambda x: np_array_ops.diagonal(x, -1, 2, 0))
    self.assertLikeEager(fn, [util.uniform(2, 3, 4)], [util.uniform(5, 2, 3)])


if __name__ == "__main__":
  test.main()
