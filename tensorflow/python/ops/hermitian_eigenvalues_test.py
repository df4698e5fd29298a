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
"""Tests the eigenvalues of complex matrices under XLA."""

from absl.testing import parameterized
import numpy as np

from tensorflow.python.framework import ops
from tensorflow.python.ops import linalg_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import values_test_util as util
from tensorflow.python.platform import test

_MATRICES = [[[2, 1j], [-1j, 2]], [[1, 2 + 1j], [2 - 1j, -3]]]


def _rebuilt(x):
  e, v = linalg_ops.self_adjoint_eig(x)
  return math_ops.matmul(v * e[..., None, :], v, adjoint_b=True)


class HermitianEigenvaluesTest(util.TestCase):

  @parameterized.parameters(np.complex64, np.complex128)
  def test_values(self, dtype):
    cases = {"values": linalg_ops.self_adjoint_eigvals, "vectors": _rebuilt}
    self.assertKeepValues(cases, dtype(_MATRICES))

  def test_gradient(self):
    upstream = np.complex64([[1, 2j], [3 + 1j, -1]])
    gradient = util.gradient(linalg_ops.self_adjoint_eigvals, upstream)
    x = ops.convert_to_tensor(np.complex64(_MATRICES))
    self.assertAllClose(util.function(gradient, True)(x), gradient(x), 0, 1e-5)

  def test_traced_before_it_is_compiled(self):
    x = ops.convert_to_tensor(np.complex64(_MATRICES[0]))
    traced = util.function(linalg_ops.self_adjoint_eigvals)
    concrete = traced.get_concrete_function(x)
    self.assertAllClose(util.function(concrete, xla=True)(x), [1, 3])

  def test_real_matrices_get_no_node(self):
    self.assertEqual(
        util.op_types(linalg_ops.self_adjoint_eigvals, np.eye(2)),
        ["Placeholder", "SelfAdjointEigV2", "Identity"],
    )


if __name__ == "__main__":
  test.main()
