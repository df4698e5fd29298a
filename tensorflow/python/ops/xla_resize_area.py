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
"""`ResizeArea` in ops that XLA has."""

from typing import Any

from tensorflow.python.framework import xla_lowering
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import xla_idioms as idioms
from tensorflow.python.ops import xla_resampling as resampling


@xla_lowering.register("ResizeArea")
def _resize(attrs: Any, images: Any, size: Any) -> Any:
  """Weighs each pixel by the share of an output pixel that it covers."""

  def band(unused_axis: int, size: Any, new_size: Any) -> resampling.Band:
    step = resampling.step(size, new_size, attrs.align_corners)
    edges = idioms.product(idioms.to_float(math_ops.range(new_size + 1)), step)
    start, end = edges[:-1], edges[1:]
    first = math_ops.floor(start)
    width = idioms.to_int(math_ops.reduce_max(math_ops.ceil(end) - first))
    pixels = resampling.consecutive(first, math_ops.maximum(width, 1))
    covered = math_ops.minimum(pixels + 1, end)
    covered -= math_ops.maximum(pixels, start)
    weights = math_ops.maximum(covered, 0.0) / step
    # Within one pixel, the difference of the edges would only add noise.
    is_within = (pixels < start) & (pixels + 1 > end)
    weights = idioms.keep(~is_within, weights) + idioms.to_float(is_within)
    return resampling.Band(idioms.clamp(idioms.to_int(pixels), size), weights)

  return resampling.resize(band, idioms.to_float(images), size)
