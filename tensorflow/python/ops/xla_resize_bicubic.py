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
"""`ResizeBicubic` and its gradient in ops that XLA has."""

import functools
from typing import Any

from tensorflow.python.framework import xla_lowering
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import xla_idioms as idioms
from tensorflow.python.ops import xla_resampling as resampling

# The kernel looks its weights up, at this many places between two pixels.
_RESOLUTION = 1024.0


def _band(
    attrs: Any, unused_axis: int, size: Any, new_size: Any
) -> resampling.Band:
  """Returns the weights of the four pixels around each position."""
  new_size = idioms.require(
      not (attrs.align_corners and attrs.half_pixel_centers),
      "half_pixel_centers excludes align_corners",
      new_size,
  )
  half = 0.5 if attrs.half_pixel_centers else 0.0
  step = resampling.step(size, new_size, attrs.align_corners)
  pixels = idioms.to_float(math_ops.range(new_size))
  position = idioms.product(pixels + half, step) - half
  left = math_ops.floor(position)
  fraction = math_ops.round((position - left) * _RESOLUTION) / _RESOLUTION

  # Keys's cubic convolution, whose free parameter is the slope at 1.
  slope = -0.5 if attrs.half_pixel_centers else -0.75
  x = math_ops.abs(resampling.consecutive(-1.0, 4) - fraction)
  weights = (x - 1) * array_ops.where_v2(
      x < 1, (slope + 2) * x * x - x - 1, slope * math_ops.square(x - 2)
  )
  wanted = idioms.to_int(resampling.consecutive(left - 1, 4))
  sources = idioms.clamp(wanted, size)
  if attrs.half_pixel_centers:  # Otherwise the edge is repeated.
    inside = math_ops.equal(sources, wanted)
    weights = resampling.normalize(idioms.keep(inside, weights))
  return resampling.Band(sources, weights, 4 / step)


@xla_lowering.register("ResizeBicubic")
def _resize(attrs: Any, images: Any, size: Any) -> Any:
  band = functools.partial(_band, attrs)
  return resampling.resize(band, idioms.to_float(images), size)


@xla_lowering.register("ResizeBicubicGrad")
def _gradient(attrs: Any, gradient: Any, images: Any) -> Any:
  return resampling.resize_gradient(
      functools.partial(_band, attrs),
      math_ops.cast(gradient, images.dtype),
      idioms.sizes(images, 4)[1:3],
  )
