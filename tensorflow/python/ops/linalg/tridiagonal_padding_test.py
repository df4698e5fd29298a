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
"""Tests `tridiagonal_solve` with diagonals of unknown length."""

from absl.testing import parameterized

from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.ops.linalg import linalg_impl
from tensorflow.python.platform import test


def _solve(above, main, below):
  return linalg_impl.tridiagonal_solve(
    [above, main + 3, below], main, "sequence", partial_pivoting=False
  )


class TridiagonalPaddingTest(util.TestCase):
  def test_lengths(self):
    lengths = (4, 4, 4), (3, 4, 4), (4, 5, 4)
    self.assertLikeEager(
      util.with_gradient(_solve),
      *[[util.uniform(2, n) for n in call] for call in lengths],
      xla=False,
    )

  @parameterized.parameters((2, "must match"), (5, "non-negative"))
  def test_other_lengths(self, n, message):
    main = util.uniform(4)
    self.assertFailsWhenRun(message, _solve, util.uniform(n), main, main)


if __name__ == "__main__":
  test.main()
