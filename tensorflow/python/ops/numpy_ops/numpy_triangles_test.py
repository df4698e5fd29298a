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
"""Tests `tril`, `triu` and `tri` with sizes that are not static."""

from absl.testing import parameterized
import numpy as np

from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.ops.numpy_ops import np_array_ops
from tensorflow.python.platform import test


class NumpyTrianglesTest(util.TestCase):
  @parameterized.parameters("tril", "triu")
  def test_unknown_size(self, name):
    fn = getattr(np_array_ops, name)
    self.assertLikeEager(fn, [util.uniform(2, 3, 4)], [util.uniform(3, 5, 2)])
    self.assertLikeEager(fn, *[[util.uniform(3, 4), k] for k in (-9, -1, 9, 2)])

  @parameterized.parameters(np.bool_, np.uint32, np.complex64)
  def test_dtype(self, dtype):
    x = np.ones((2, 3), dtype)
    self.assertAllEqual(util.trace(np_array_ops.tril, [x])(x), np.tril(x))

  def test_tri(self):
    self.assertLikeEager(np_array_ops.tri, [0, 2, 0], [3, 4, -1], [4, 3, 1])
    self.assertFailsWhenRun("start <= limit", np_array_ops.tri, -1)

  def test_captured(self):
    x = util.uniform(3, 4)
    self.assertTakesCaptured(np_array_ops.tri, 3)
    self.assertTakesCaptured(lambda n: np_array_ops.tri(n, 4, -1), 3)
    self.assertTakesCaptured(lambda k: np_array_ops.tril(x, k), 1)


if __name__ == "__main__":
  test.main()
