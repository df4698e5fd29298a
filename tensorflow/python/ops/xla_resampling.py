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
"""Resizes images one axis at a time, for the lowerings of the resize ops.

A resize is one weight matrix for each axis. Only the band of that matrix is
kept. So time and memory grow like the images, an infinite pixel spoils only its
neighbors, and there is no matrix product for TensorFloat-32 to round.
"""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

from tensorflow.python.ops import array_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import xla_idioms as idioms


class Band(NamedTuple):
  """Output `i` sums `weights[k, i] * input[sources[k, i]]` over `k`."""

  sources: Any
  weights: Any
  # For a gradient: how far apart two outputs can be that read the same pixel.
  span: Any = None


# Takes the axis (0 for rows), the input's size and the output's.
BandFunction = Callable[[int, Any, Any], Band]


def step(size: Any, new_size: Any, align_corners: bool) -> Any:
  """Returns the distance in the input between two pixels of the output."""
  ends = idioms.to_int(new_size > 1) if align_corners else 0
  return idioms.quotient(
      idioms.to_float(size - ends), idioms.to_float(new_size - ends)
  )


def consecutive(first: Any, count: Any) -> Any:
  """Returns `count` rows of float positions, which start at `first`."""
  return first + idioms.to_float(math_ops.range(count))[:, None]


def normalize(weights: Any) -> Any:
  """Makes each output's weights add up to one, unless they vanish."""
  total = math_ops.reduce_sum(weights, 0)
  return idioms.keep(math_ops.abs(total) > 1e-35, weights / total)


def _apply(band: Band, images: Any, axis: int) -> Any:
  width, new_size = idioms.sizes(band.sources, 2)
  shape = idioms.sizes(images, 4)
  shape[axis] = new_size
  weights = math_ops.cast(band.weights, images.dtype)
  weights = array_ops.reshape(weights, [width, new_size] + [1] * (3 - axis))

  def add(k: Any, total: Any) -> Any:
    source, weight = (array_ops.gather(x, k) for x in (band.sources, weights))
    term = array_ops.gather(images, source, axis=axis)
    return total + idioms.keep(math_ops.not_equal(weight, 0), term * weight)

  return idioms.fused_loop(add, width, array_ops.zeros(shape, images.dtype))


def _transpose(band: Band, size: Any) -> Band:
  """Returns the band of the transposed matrix, which has `size` outputs."""
  _, count = idioms.sizes(band.sources, 2)
  readers = math_ops.range(count)
  used = math_ops.not_equal(band.weights, 0)
  first = math_ops.unsorted_segment_min(
      array_ops.where_v2(used, readers, count), band.sources, size
  )
  first = idioms.clamp(first, count)
  rows = idioms.keep(used, readers - array_ops.gather(first, band.sources))
  # XLA cannot take a size from `rows`. Allow for the rounding of positions.
  limit = idioms.to_float(count)
  width = idioms.to_int(math_ops.minimum(band.span + 1e-6 * limit + 1, limit))
  weights = math_ops.unsorted_segment_sum(
      band.weights, rows * size + band.sources, width * size
  )
  return Band(
      idioms.clamp(first + math_ops.range(width)[:, None], count),
      array_ops.reshape(weights, [width, size]),
  )


def resize(band_of: BandFunction, images: Any, new_size: Any) -> Any:
  """Returns a batch of images at a new height and width."""
  size, images = idioms.sizes(images, 4)[1:3], idioms.stored(images)
  for axis, new in enumerate(idioms.image_size(new_size)):
    images = _apply(band_of(axis, size[axis], new), images, axis + 1)
  return images


def resize_gradient(band_of: BandFunction, gradient: Any, size: Any) -> Any:
  """Returns the gradient of `resize` for images of that height and width."""
  new_size, gradient = idioms.sizes(gradient, 4)[1:3], idioms.stored(gradient)
  for axis in 0, 1:
    band = _transpose(band_of(axis, size[axis], new_size[axis]), size[axis])
    gradient = _apply(band, gradient, axis + 1)
  return gradient
