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
"""The precision in which orthogonal initializers factorize their matrix."""

from __future__ import annotations

from collections import abc
from typing import Any

from tensorflow.python.framework import dtypes
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import math_ops

# The float16 kernel sums in float16, which cannot count further than this. A
# column's squared norm is then 5% off, and 100% at 32768 rows. Smaller matrices
# stay with that kernel, so that a seed keeps its values.
_MAX_FLOAT16_ROWS = 2048


def draw_dtype(dtype: Any) -> Any:
  """Returns the dtype in which to draw the matrix for a result in `dtype`."""
  # QR takes no bfloat16, and a matrix of so few values can be singular.
  return dtypes.float32 if dtypes.as_dtype(dtype) == dtypes.bfloat16 else dtype


def factorize(
    qr: abc.Callable[[Any], Any], matrix: Any, dtype: Any
) -> list[Any]:
  """Factorizes `matrix`, by way of float32 where that is needed.

  Args:
    qr: The factorization.
    matrix: A square or tall matrix in `draw_dtype(dtype)`.
    dtype: The dtype of the results.

  Returns:
    Q, and the diagonal of R.
  """

  def factors(a: Any) -> list[Any]:
    q, r = qr(a)
    return [q, array_ops.diag_part(r)]

  def through_float32() -> list[Any]:
    wide = factors(math_ops.cast(matrix, dtypes.float32))
    return [math_ops.cast(factor, dtype) for factor in wide]

  if dtypes.as_dtype(dtype) == dtypes.bfloat16:
    return through_float32()
  if matrix.dtype != dtypes.float16:
    return factors(matrix)
  rows = matrix.shape.as_list()[0]
  if rows is not None:
    return through_float32() if rows > _MAX_FLOAT16_ROWS else factors(matrix)
  # Not `cond`: importing it from `init_ops` can close an import cycle.
  too_tall = array_ops.shape(matrix)[0] > _MAX_FLOAT16_ROWS
  return [
      array_ops.where_v2(too_tall, wide, narrow)
      for wide, narrow in zip(through_float32(), factors(matrix))
  ]
