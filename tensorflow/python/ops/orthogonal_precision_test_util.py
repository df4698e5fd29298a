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
"""Tests of `Orthogonal` in half precision, for each module that has one."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorflow.python.framework import dtypes
from tensorflow.python.framework import ops
from tensorflow.python.ops import initializer_test_util


class OrthogonalPrecisionTests(initializer_test_util.InitializerTests):
  """Tests for the `Orthogonal` of any `module`."""

  def assert_orthogonal(self, values: Any, dtype: Any, gain: float = 1) -> None:
    """Allows for one rounding of each element, and one more for a `gain`."""
    self.assertEqual(dtypes.as_dtype(values.dtype), dtype)
    q = np.asarray(values).astype(np.float64).reshape(-1, values.shape[-1])
    product = q.T @ q if len(q) >= len(q.T) else q @ q.T
    epsilon = 2**-7 if dtype == dtypes.bfloat16 else 2**-10
    error = np.abs(product / gain**2 - np.eye(len(product))).max()
    self.assertLessEqual(error, epsilon * (1 if gain == 1 else 2))

  def test_bfloat16(self) -> None:
    for shape in [(6, 4), (4, 6), (3, 3, 8, 16), (1, 1)]:
      values = self.module.Orthogonal(seed=1)(shape, dtypes.bfloat16)
      self.assertEqual(values.shape, shape)
      self.assert_orthogonal(values, dtypes.bfloat16)
    values = self.module.Orthogonal(gain=1.5, seed=1)((6, 4), "bfloat16")
    self.assert_orthogonal(values, dtypes.bfloat16, gain=1.5)

  def test_float16_beyond_2048_rows(self) -> None:
    for shape in [(2049, 3), (2, 70000)]:
      values = self.module.Orthogonal(seed=1)(shape, dtypes.float16)
      self.assert_orthogonal(values, dtypes.float16)

  def test_smaller_float16_keeps_its_kernel(self) -> None:
    with ops.Graph().as_default() as graph:
      self.module.Orthogonal(seed=1)((2048, 3), dtypes.float16)
    (qr,) = (op for op in graph.get_operations() if op.type == "Qr")
    self.assertEqual(qr.inputs[0].dtype, dtypes.float16)

  def test_traced(self) -> None:
    def draw(_: Any) -> Any:
      return self.module.Orthogonal(seed=1)((4, 6), dtypes.bfloat16)

    for mode in self.modes:
      self.assert_orthogonal(self.run_in(mode, draw, ()), dtypes.bfloat16)
