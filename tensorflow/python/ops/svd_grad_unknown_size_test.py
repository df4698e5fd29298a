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
"""Tests the gradient of `svd` for matrices of unknown size."""

from absl.testing import parameterized
import numpy as np

from tensorflow.python.ops import linalg_ops
from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.platform import test


class SvdGradUnknownSizeTest(util.TestCase):
  @parameterized.parameters(np.float64, np.complex128)
  def test_tall_wide_and_square(self, dtype):
    shapes = (2, 3, 5), (1, 4, 4), (2, 5, 3)
    self.assertLikeEager(
      util.with_gradient(linalg_ops.svd),
      *[[util.uniform(*shape, dtype=dtype)] for shape in shapes],
      xla=False,
    )

  def test_singular_square(self):
    fn = util.with_gradient(lambda x: linalg_ops.svd(x)[2][:, :1])
    x = util.uniform(4, 3) @ util.uniform(3, 4)
    self.assertLikeEager(fn, [x], xla=False)

  def test_full_matrices(self):
    fn = util.with_gradient(lambda x: linalg_ops.svd(x, full_matrices=True))
    calls = [[util.uniform(m, 3, dtype=np.float64)] for m in (2, 3, 4)]
    self.assertLikeEager(fn, *calls, xla=False)
    self.assertFailsWhenRun("not implemented for abs", fn, util.uniform(5, 3))


if __name__ == "__main__":
  test.main()
