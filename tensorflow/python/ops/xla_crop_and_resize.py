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
"""`CropAndResize` and its two gradients in ops that XLA has."""

from __future__ import annotations

import math
from typing import Any, Callable

from tensorflow.python.framework import xla_lowering
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import array_ops_stack
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import xla_idioms as idioms
from tensorflow.python.ops import xla_pixels as pixels


def _step(extent: Any, last: Any, steps: Any) -> Any:
  return idioms.quotient(idioms.product(extent, last), steps)


def _positions(
    boxes: Any,
    size: Any,
    crop_size: Any,
    step_of: Callable[[Any, Any, Any], Any] = _step,
) -> tuple[Any, Any]:
  """Returns the rows `[box, row, 1]` and columns `[box, 1, column]` to read."""
  corners = array_ops_stack.unstack(boxes[:, :, None], 4, axis=1)

  def along(axis: int) -> Any:
    start, end = corners[axis], corners[axis + 2]
    last, count = idioms.to_float(size[axis] - 1), crop_size[axis]
    step = step_of(end - start, last, idioms.to_float(count - 1))
    offsets = idioms.product(idioms.to_float(math_ops.range(count)), step)
    middle = idioms.product(0.5 * (start + end), last)
    spread = idioms.product(start, last) + offsets
    return array_ops.where_v2(count > 1, spread, middle)

  return along(0)[:, :, None], along(1)[:, None, :]


def _fraction(position: Any) -> Any:
  return (position - math_ops.floor(position))[..., None]


def _corners(images: Any, box_indices: Any, y: Any, x: Any) -> list[Any]:
  """Returns the upper left and right pixels, and the lower left and right."""
  images = idioms.stored(images)
  return [
      idioms.to_float(pixels.read(images, box_indices, row(y), column(x)))
      for row in (math_ops.floor, math_ops.ceil)
      for column in (math_ops.floor, math_ops.ceil)
  ]


def _blend(low: Any, high: Any, position: Any) -> Any:
  return low + (high - low) * _fraction(position)


@xla_lowering.register("CropAndResize")
def _crop(
    attrs: Any, images: Any, boxes: Any, box_indices: Any, crop_size: Any
) -> Any:
  """Returns the crops. A box that the kernel would refuse gives NaN."""
  count, height, width, _ = idioms.sizes(images, 4)
  y, x = _positions(boxes, (height, width), idioms.image_size(crop_size))
  if attrs.method == "nearest":
    nearest = idioms.round_half_away(y), idioms.round_half_away(x)
    crops = idioms.to_float(pixels.read(images, box_indices, *nearest))
  else:
    a, b, c, d = _corners(images, box_indices, y, x)
    crops = _blend(_blend(a, b, x), _blend(c, d, x), y)
  is_inside = pixels.is_inside(images, y, x)
  crops = array_ops.where_v2(is_inside, crops, attrs.extrapolation_value)
  is_valid = math_ops.reduce_all(math_ops.is_finite(boxes), 1)
  is_valid &= (box_indices >= 0) & (box_indices < count)
  return array_ops.where_v2(is_valid[:, None, None, None], crops, math.nan)


@xla_lowering.register("CropAndResizeGradImage")
def _image_gradient(
    attrs: Any, gradient: Any, boxes: Any, box_indices: Any, shape: Any
) -> Any:
  """Adds the gradient of each sample to the pixels that it was read from."""
  shape = count, height, width, channels = array_ops_stack.unstack(shape, 4)
  y, x = _positions(boxes, (height, width), idioms.sizes(gradient, 4)[1:3])
  is_inside = pixels.is_inside(array_ops.zeros(shape), y, x)

  def neighbor(position: Any, side: Any) -> tuple[Any, Any]:
    """Returns the pixel before a position, or after it, and its share."""
    if attrs.method == "nearest":
      return idioms.round_half_away(position), 1.0
    fraction = _fraction(position)
    return (
        math_ops.floor(position) + idioms.to_float(side),
        array_ops.where_v2(side > 0, fraction, 1 - fraction),
    )

  def add(corner: Any, total: Any) -> Any:
    row, row_share = neighbor(y, corner // 2)
    column, column_share = neighbor(x, corner % 2)
    targets = pixels.number(shape, box_indices, row, column)[..., None]
    targets = array_ops.where_v2(is_inside, targets, -1)  # XLA skips those.
    shares = gradient * (row_share * column_share)
    return array_ops.tensor_scatter_add(total, targets, shares)

  total = array_ops.zeros([count * height * width, channels])
  total = idioms.loop(add, 1 if attrs.method == "nearest" else 4, total)
  return math_ops.cast(array_ops.reshape(total, shape), attrs.T)


@xla_lowering.register("CropAndResizeGradBoxes")
def _boxes_gradient(
    unused_attrs: Any, gradient: Any, images: Any, boxes: Any, box_indices: Any
) -> Any:
  """Shares the gradient of each position between the two ends of its box."""
  size, crop_size = idioms.sizes(images, 4)[1:3], idioms.sizes(gradient, 4)[1:3]

  def step(extent: Any, last: Any, steps: Any) -> Any:
    # This kernel rounds in another order than the other two.
    return idioms.product(extent, idioms.quotient(last, steps))

  y, x = _positions(boxes, size, crop_size, step)
  a, b, c, d = _corners(images, box_indices, y, x)
  is_inside = pixels.is_inside(images, y, x)
  starts, ends = [], []
  for axis, slope in enumerate(
      [_blend(c - a, d - b, x), _blend(b - a, d - c, y)]
  ):
    by_sample = math_ops.reduce_sum(idioms.keep(is_inside, slope * gradient), 3)
    by_position = math_ops.reduce_sum(by_sample, 2 - axis)
    by_position *= idioms.to_float(size[axis] - 1)
    count = crop_size[axis]
    share = idioms.to_float(math_ops.range(count)) / idioms.to_float(count - 1)
    share = array_ops.where_v2(count > 1, share, 0.5)
    starts.append(math_ops.reduce_sum(by_position * (1 - share), 1))
    ends.append(math_ops.reduce_sum(by_position * share, 1))
  return array_ops_stack.stack(starts + ends, axis=1)
