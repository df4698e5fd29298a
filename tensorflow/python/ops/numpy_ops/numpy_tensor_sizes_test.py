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
"""Tests `eye`, `arange` and `diag_indices` with tensors for their sizes."""

from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.ops.numpy_ops import np_array_ops
from tensorflow.python.platform import test


class NumpyTensorSizesTest(util.TestCase):
  def test_eye(self):
    self.assertLikeEager(np_array_ops.eye, [3, 4, 9], [3, 4, -1], [4, 3, 1])
    self.assertLikeEager(np_array_ops.identity, [0], [3])

  def test_arange(self):
    fn = np_array_ops.arange
    self.assertLikeEager(fn, [-2], [0], [4])
    self.assertLikeEager(fn, [1, 8, -2], [8, 1, 2], [8, 1, -3], [1, 8, 2])
    self.assertLikeEager(fn, [2.0, 1.0, 0.5], [1.0, 2.2, 0.5])
    self.assertFailsWhenRun("delta != 0", fn, 1, 8, 0)

  def test_diag_indices(self):
    self.assertLikeEager(np_array_ops.diag_indices, [0], [3])
    self.assertFailsWhenRun("start <= limit", np_array_ops.diag_indices, -1)

  def test_captured(self):
    for name in "eye", "arange", "diag_indices":
      self.assertTakesCaptured(getattr(np_array_ops, name), 3)


if __name__ == "__main__":
  test.main()
