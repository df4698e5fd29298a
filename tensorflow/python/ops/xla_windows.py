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
"""Slides a window over a batch, for the lowerings of dilation and pooling."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python.framework import dtypes
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import array_ops_stack
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import xla_idioms as idioms


class Axis(NamedTuple):
  """The places of a window along one axis."""

  size: Any  # Of the input.
  taps: Any  # The number of elements that the window reads.
  stride: int
  rate: int
  before: Any  # Padding.
  after: Any
  count: Any  # The size of the output.

  def positions(self, tap: Any) -> Any:
    """Returns where each window has that tap, which can be in the padding."""
    starts = math_ops.range(self.count) * self.stride - self.before
    return starts + tap * self.rate

  def is_inside(self, tap: Any) -> Any:
    positions = self.positions(tap)
    return (positions >= 0) & (positions < self.size)


def axis(
    size: Any, taps: Any, stride: int, padding: Any, rate: int = 1
) -> Axis:
  """Returns an `Axis`; `padding` is "SAME", "VALID" or a pair of amounts."""
  extent = (taps - 1) * rate + 1
  if padding == "SAME":
    total = math_ops.maximum((size - 1) // stride * stride + extent - size, 0)
    before, after = total // 2, total - total // 2
  else:
    before, after = (0, 0) if padding == "VALID" else padding
  count = (size + before + after - extent) // stride + 1
  return Axis(size, taps, stride, rate, before, after, count)


def maximum(
    images: Any, rows: Axis, columns: Axis, heights: Any = None
) -> tuple[Any, Any]:
  """Finds the first greatest element of each window. Padding never wins.

  Args:
    images: A batch, with the channels last.
    rows: The window's places along the height.
    columns: Those along the width.
    heights: What to add at each tap, as `[taps, channels]`. With it, only what
      exceeds the dtype's lowest value can win, as in a dilation.

  Returns:
    The greatest values, and the taps that hold them, counted row by row. Where
    none wins, they are the dtype's lowest value and -1.
  """
  count, _, _, channels = idioms.sizes(images, 4)
  # With a stride to spare, an output can be empty.
  padding = [[a.before, a.after + a.stride] for a in (rows, columns)]
  padded = array_ops.pad(images, [[0, 0], *padding, [0, 0]])
  extents = [a.count * a.stride for a in (rows, columns)]
  extents = array_ops_stack.stack([count, *extents, channels])

  def compare(tap: Any, state: Any) -> tuple[Any, Any]:
    best, best_tap = state
    row, column = tap // columns.taps, tap % columns.taps
    start = [0, row * rows.rate, column * columns.rate, 0]
    values = xla.dynamic_slice(padded, array_ops_stack.stack(start), extents)
    values = values[:, :: rows.stride, :: columns.stride]
    if heights is None:
      wins = (values > best) | (best_tap < 0)
    else:
      values += array_ops.gather(heights, tap)
      wins = values > best
    wins &= rows.is_inside(row)[:, None, None]
    wins &= columns.is_inside(column)[:, None]
    return (
        array_ops.where_v2(wins, values, best),
        array_ops.where_v2(wins, tap, best_tap),
    )

  shape = [count, rows.count, columns.count, channels]
  lowest = array_ops.constant(images.dtype.min, images.dtype)
  start = array_ops.fill(shape, lowest), array_ops.fill(shape, -1)
  return idioms.fused_loop(compare, rows.taps * columns.taps, start)


def flat_indices(taps: Any, rows: Axis, columns: Axis) -> Any:
  """Turns the taps from `maximum` into int64 indices within each image."""
  _, _, _, channels = idioms.sizes(taps, 4)
  taps = math_ops.maximum(taps, 0)
  row = math_ops.truncatediv(taps, columns.taps)
  y = rows.positions(0)[:, None, None] + row * rows.rate
  x = columns.positions(0)[:, None] + (taps - row * columns.taps) * columns.rate
  pixel = math_ops.maximum(y, 0) * columns.size + math_ops.maximum(x, 0)
  return _long(pixel) * _long(channels) + _long(math_ops.range(channels))


def image_starts(shape: Sequence[Any]) -> Any:
  """Returns the int64 flat index at which each image of a batch starts."""
  size = math_ops.reduce_prod(_long(array_ops_stack.stack(shape[1:])))
  return (_long(math_ops.range(shape[0])) * size)[:, None, None, None]


def scatter(values: Any, indices: Any, shape: Sequence[Any]) -> Any:
  """Adds up `values` at flat `indices` of a batch with that shape."""
  size = math_ops.reduce_prod(_long(array_ops_stack.stack(shape)))
  total = math_ops.unsorted_segment_sum(idioms.widen(values), indices, size)
  return array_ops.reshape(math_ops.cast(total, values.dtype), shape)


def _long(x: Any) -> Any:
  return math_ops.cast(x, dtypes.int64)
