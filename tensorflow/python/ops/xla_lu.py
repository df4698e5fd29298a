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
"""`Lu` in ops that XLA has.

It eliminates one panel of columns at a time, with partial pivoting, and then
updates the rest with one matrix product. Shapes cannot change in a loop, so
masks stand in for slices.
"""

from __future__ import annotations

from typing import Any

from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2
from tensorflow.python.framework import dtypes
from tensorflow.python.framework import xla_lowering
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import array_ops_stack
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import xla_idioms as idioms

_MAX_PANEL_WIDTH = 32


def _matmul(a: Any, b: Any) -> Any:
  """Multiplies batches of matrices in full precision, never TensorFloat-32."""
  dimensions = xla_data_pb2.DotDimensionNumbers(
      lhs_batch_dimensions=[0],
      rhs_batch_dimensions=[0],
      lhs_contracting_dimensions=[2],
      rhs_contracting_dimensions=[1],
  )
  precision = xla_data_pb2.PrecisionConfig(
      operand_precision=[xla_data_pb2.PrecisionConfig.HIGHEST] * 2
  )
  return xla.dot_general(a, b, dimensions, precision)


def _take(x: Any, index: Any, axis: int) -> Any:
  return array_ops.gather(x, [index], axis=axis)


def _permute(x: Any, order: Any) -> Any:
  return array_ops.gather(x, order, axis=1, batch_dims=1)


def _factor_panel(panel: Any, start: Any) -> tuple[Any, Any]:
  """Factors the columns from `start` on. Returns them, and the rows' order."""
  count, size, width = idioms.sizes(panel, 3)
  rows, columns = math_ops.range(size), math_ops.range(width)

  def eliminate(j: Any, state: Any) -> tuple[Any, Any]:
    panel, order = state
    k = start + j
    scores = math_ops.abs(array_ops.gather(panel, j, axis=2))
    lowest = math_ops.negative(array_ops.ones_like(scores))
    scores = array_ops.where_v2(rows >= k, scores, lowest)
    best = math_ops.argmax(scores, 1, output_type=dtypes.int32)[:, None]
    best = math_ops.maximum(best, k)  # Even among NaNs.
    swap = array_ops.where_v2(math_ops.equal(rows, best), k, rows)
    swap = array_ops.where_v2(math_ops.equal(rows, k), best, swap)
    panel = _permute(panel, swap)

    row = _take(panel, k, 1)
    factors = math_ops.div_no_nan(_take(panel, j, 2), _take(row, j, 2))
    reduced = panel - idioms.keep(columns > j, factors * row)
    reduced = array_ops.where_v2(math_ops.equal(columns, j), factors, reduced)
    panel = array_ops.where_v2(rows[:, None] > k, reduced, panel)
    return panel, _permute(order, swap)

  order = array_ops.broadcast_to(rows, [count, size])
  return idioms.loop(eliminate, width, (panel, order))


def _solve_lower(lower: Any, right: Any) -> Any:
  """Solves with the part of `lower` below its diagonal, and ones on it."""
  _, width, _ = idioms.sizes(lower, 3)
  rows = math_ops.range(width)[:, None]

  def substitute(j: Any, x: Any) -> Any:
    return x - idioms.keep(rows > j, _take(lower, j, 2) * _take(x, j, 1))

  return idioms.loop(substitute, width - 1, right)


@xla_lowering.register("Lu")
def _lu(attrs: Any, matrices: Any) -> tuple[Any, Any]:
  """A singular matrix, which the kernel refuses, leaves a zero pivot."""
  shape = array_ops.shape(matrices, out_type=dtypes.int32)
  count = math_ops.reduce_prod(shape[:-2])
  is_square = math_ops.equal(shape[-1], shape[-2])
  size = idioms.require(is_square, "matrices must be square", shape[-1])
  panels = math_ops.maximum(-(-size // _MAX_PANEL_WIDTH), 1)
  width = math_ops.maximum(-(-size // panels), 1)
  # Zeros lose every tie for a pivot, since they come last.
  padded_size = panels * width
  padding = [0, padded_size - size]
  matrices = array_ops.reshape(matrices, [count, size, size])
  matrices = array_ops.pad(matrices, [[0, 0], padding, padding])
  positions = math_ops.range(padded_size)

  def factor(state: Any, start: Any) -> tuple[Any, Any]:
    matrices, order = state
    corner = array_ops_stack.stack([0, 0, start])
    extent = array_ops_stack.stack([count, padded_size, width])
    panel, moved = _factor_panel(
        xla.dynamic_slice(matrices, corner, extent), start
    )
    matrices = _permute(matrices, moved)
    matrices = xla.dynamic_update_slice(matrices, panel, corner)
    return matrices, _permute(order, moved)

  def factor_and_update(i: Any, state: Any) -> tuple[Any, Any]:
    start = i * width
    matrices, order = factor(state, start)
    own, is_later = start + math_ops.range(width), positions >= start + width
    panel = array_ops.gather(matrices, own, axis=2)
    strip = array_ops.gather(matrices, own, axis=1)
    upper = _solve_lower(array_ops.gather(panel, own, axis=1), strip)
    strip = array_ops.where_v2(is_later, upper, strip)
    corner = array_ops_stack.stack([0, start, 0])
    matrices = xla.dynamic_update_slice(matrices, strip, corner)
    is_rest = is_later[:, None] & is_later
    return matrices - idioms.keep(is_rest, _matmul(panel, upper)), order

  order = array_ops.broadcast_to(positions, [count, padded_size])
  state = idioms.loop(factor_and_update, panels - 1, (matrices, order))
  matrices, order = factor(state, padded_size - width)
  order = math_ops.cast(order[:, :size], attrs.output_idx_type)
  return (
      array_ops.reshape(matrices[:, :size, :size], shape),
      array_ops.reshape(order, shape[:-1]),
  )
