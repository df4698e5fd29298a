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
"""`ImageProjectiveTransformV2` and `V3` in ops that XLA has.

The gradient is the same op, with the inverse transform.
"""

from __future__ import annotations

from typing import Any, Callable

from tensorflow.python.framework import xla_lowering
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import array_ops_stack
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import xla_idioms as idioms
from tensorflow.python.ops import xla_pixels as pixels


def _reflect(x: Any, size: Any) -> Any:
  period = 2 * size
  x -= period * idioms.truncate(idioms.quotient(x, period))
  before = array_ops.where_v2(x < -size, x + period, -x - 1)
  after = array_ops.where_v2(x >= size, period - x - 1, x)
  return idioms.clamp(array_ops.where_v2(x < 0, before, after), size)


def _wrap(x: Any, size: Any) -> Any:
  # The kernel counts turns of `size - 1` pixels, and takes `size` off for each.
  last = math_ops.maximum(size - 1, 1.0)
  turns = idioms.truncate(idioms.quotient(x, last)) - idioms.to_float(x < 0)
  is_outside = (x < 0) | (x > last)
  return idioms.clamp(x - size * idioms.keep(is_outside, turns), size)


_FILL_MODES: dict[str, Callable[[Any, Any], Any]] = {
    "CONSTANT": lambda x, size: x,
    "NEAREST": idioms.clamp,
    "REFLECT": _reflect,
    "WRAP": _wrap,
}


def _bilinear(read: Callable[[Any, Any], Any], y: Any, x: Any) -> Any:
  """Returns the float32 mean of the four pixels around each position."""

  def between(position: Any, value_at: Callable[[Any], Any]) -> Any:
    low = math_ops.floor(position)
    high = low + 1
    # An integer image is truncated afterwards, which shows any other rounding.
    first = idioms.product((high - position)[..., None], value_at(low))
    return first + idioms.product((position - low)[..., None], value_at(high))

  return between(y, lambda y: between(x, lambda x: idioms.to_float(read(y, x))))


@xla_lowering.register(
    "ImageProjectiveTransformV2", "ImageProjectiveTransformV3"
)
def _transform(
    attrs: Any, images: Any, transforms: Any, size: Any, fill_value: Any = 0.0
) -> Any:
  """Reads each pixel of the output where the transform takes it."""
  for name, allowed in (
      ("interpolation", ["BILINEAR", "NEAREST"]),
      ("fill_mode", list(_FILL_MODES)),
  ):
    if (value := getattr(attrs, name)) not in allowed:
      raise ValueError(f"`{name}` must be in {allowed}. Received: {value!r}")
  count, height, width, _ = idioms.sizes(images, 4)
  images = idioms.stored(images)
  fill_value = math_ops.cast(array_ops.reshape(fill_value, []), images.dtype)
  transforms = array_ops.broadcast_to(transforms, [count, 8])[:, :, None, None]
  entries = array_ops_stack.unstack(transforms, 8, axis=1)
  rows, columns = (
      idioms.to_float(math_ops.range(n)) for n in idioms.image_size(size)
  )

  def linear(per_column: Any, per_row: Any, offset: Any) -> Any:
    across = idioms.product(per_column, columns)
    return across + idioms.product(per_row, rows[:, None]) + offset

  depth = linear(entries[6], entries[7], 1.0)
  fold = _FILL_MODES[attrs.fill_mode]
  x = fold(idioms.quotient(linear(*entries[:3]), depth), idioms.to_float(width))
  y = fold(
      idioms.quotient(linear(*entries[3:6]), depth), idioms.to_float(height)
  )

  def read(y: Any, x: Any) -> Any:
    values = pixels.read(images, math_ops.range(count), y, x)
    is_inside = pixels.is_inside(images, y, x)
    return array_ops.where_v2(is_inside, values, fill_value)

  if attrs.interpolation == "NEAREST":
    result = read(idioms.round_half_away(y), idioms.round_half_away(x))
  else:
    result = math_ops.cast(_bilinear(read, y, x), images.dtype)
  is_at_infinity = math_ops.equal(depth, 0)[..., None]
  return array_ops.where_v2(is_at_infinity, fill_value, result)
