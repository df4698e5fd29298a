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
"""`ResizeNearestNeighbor` and its gradient in ops that XLA has."""

from typing import Any

from tensorflow.python.framework import dtypes
from tensorflow.python.framework import xla_lowering
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import xla_idioms as idioms
from tensorflow.python.ops import xla_resampling as resampling

# XLA's kernel computes positions in the image's dtype if that is a float, and
# passes integers through float32.
_WRONG_UNDER_XLA = (
    dtypes.float16, dtypes.bfloat16, dtypes.float64, dtypes.int32, dtypes.int64
)


def _sources(attrs: Any, size: Any, new_size: Any) -> Any:
  """Returns the pixel that each one of the output copies."""
  position = idioms.to_float(math_ops.range(new_size))
  if attrs.half_pixel_centers:
    position += 0.5
  step = resampling.step(size, new_size, attrs.align_corners)
  whole = idioms.round_half_away if attrs.align_corners else math_ops.floor
  sources = idioms.to_int(whole(idioms.product(position, step)))
  return idioms.clamp(sources, size)


def _is_wrong(attrs: Any) -> bool:
  is_valid = not (attrs.align_corners and attrs.half_pixel_centers)
  return is_valid and attrs.T in _WRONG_UNDER_XLA


@xla_lowering.register(
    "ResizeNearestNeighbor", despite_kernel=_is_wrong, differentiable=True
)
def _resize(attrs: Any, images: Any, new_size: Any) -> Any:
  size = idioms.sizes(images, 4)[1:3]
  for axis, new in enumerate(idioms.image_size(new_size)):
    sources = _sources(attrs, size[axis], new)
    images = array_ops.gather(images, sources, axis=axis + 1)
  return images


@xla_lowering.register("ResizeNearestNeighborGrad")
def _gradient(attrs: Any, gradient: Any, size: Any) -> Any:
  def band(unused_axis: int, size: Any, new_size: Any) -> resampling.Band:
    sources = _sources(attrs, size, new_size)[None]
    span = 1 / resampling.step(size, new_size, attrs.align_corners)
    if attrs.half_pixel_centers:
      # At a whole factor, no center comes near the edge of a pixel.
      span -= 0.5 * idioms.to_float(math_ops.equal(new_size % size, 0))
    return resampling.Band(sources, array_ops.ones_like(sources), span)

  size = idioms.image_size(size)
  result = resampling.resize_gradient(band, idioms.widen(gradient), size)
  return math_ops.cast(result, gradient.dtype)
