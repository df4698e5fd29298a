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
"""Tests `eigh_tridiagonal` on matrices of unknown size."""

import numpy as np

from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.ops.linalg import linalg_impl
from tensorflow.python.platform import test


def _matrix(n):
  return util.uniform(n), util.uniform(n - 1)


class EighTridiagonalUnknownSizeTest(util.TestCase):
  def test_eigenvalues(self):
    # The loop is unrolled 16 times.
    calls = [_matrix(n) for n in (1, 2, 17, 19)]
    traced = util.trace(linalg_impl.eigh_tridiagonal, calls[0])
    for alpha, beta in calls:
      expected = np.linalg.eigvalsh(np.diag(alpha) + np.diag(beta, -1))
      self.assertAllClose(traced(alpha, beta), expected, atol=1e-5)

  def test_eigenvectors_in_an_interval(self):
    def solve(alpha, beta):
      return linalg_impl.eigh_tridiagonal(alpha, beta, False, "v", (0.0, 9.0))

    traced = util.trace(solve, _matrix(2))
    for alpha, beta in map(_matrix, (1, 5)):
      matrix = np.diag(alpha) + np.diag(beta, -1) + np.diag(beta, 1)
      expected = np.linalg.eigvalsh(matrix)
      values, vectors = (x.numpy() for x in traced(alpha, beta))
      self.assertAllClose(values, expected[expected > 0], atol=1e-5)
      self.assertAllClose(matrix @ vectors, vectors * values, atol=1e-5)
      self.assertAllClose(vectors.T @ vectors, np.eye(len(values)), atol=1e-5)


if __name__ == "__main__":
  test.main()
