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
"""`ScaleAndTranslate` and its gradient in ops that XLA has.

It serves `tf.image.resize` with `antialias`, and with the Lanczos, Gaussian and
Mitchell filters.
"""

from __future__ import annotations

import functools
import math
from typing import Any, Callable

from tensorflow.python.framework import xla_lowering
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import gen_math_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import xla_idioms as idioms
from tensorflow.python.ops import xla_resampling as resampling


def _lanczos(lobes: int, x: Any) -> Any:
  def sinc(x: Any) -> Any:
    return math_ops.sin(math.pi * x) / (math.pi * x)

  weight = array_ops.where_v2(x > 1e-3, sinc(x) * sinc(x / lobes), 1.0)
  return idioms.keep(x <= lobes, weight)


def _cubic(b: float, c: float, x: Any) -> Any:
  """The family of Mitchell and Netravali."""
  near = (2 - 1.5 * b - c) * x * x * x + (2 * b + c - 3) * x * x + (1 - b / 3)
  far = math_ops.square(2 - x) * ((b / 6 + c) * (2 - x) - c)
  return idioms.keep(x < 2, array_ops.where_v2(x < 1, near, far))


# The radius of each filter, and its weight at a distance.
_FILTERS: dict[str, tuple[float, Callable[[Any], Any]]] = {
    "lanczos1": (1, functools.partial(_lanczos, 1)),
    "lanczos3": (3, functools.partial(_lanczos, 3)),
    "lanczos5": (5, functools.partial(_lanczos, 5)),
    "gaussian": (1.5, lambda x: idioms.keep(x < 1.5, math_ops.exp(-2 * x * x))),
    "box": (1, lambda x: (1 + math_ops.sign(0.5 - x)) / 2),
    "triangle": (1, lambda x: math_ops.maximum(1 - x, 0.0)),
    "keyscubic": (2, functools.partial(_cubic, 0, 0.5)),
    "mitchellcubic": (2, functools.partial(_cubic, 1 / 3, 1 / 3)),
}


def _bands(attrs: Any, scale: Any, translation: Any) -> resampling.BandFunction:
  """Returns the function that makes the band of each axis."""
  if attrs.kernel_type.lower() not in _FILTERS:
    raise ValueError(
        f"`kernel_type` must be one of {sorted(_FILTERS)}. "
        f"Received: {attrs.kernel_type!r}"
    )
  radius, weight_at = _FILTERS[attrs.kernel_type.lower()]

  def band(axis: int, size: Any, new_size: Any) -> resampling.Band:
    # This op has XLA evaluate the scale as it was written. Its simplifier would
    # round it otherwise, and the Gaussian and the box jump at their ends.
    step = 1 / gen_math_ops.lin_space(scale[axis], scale[axis], 1)[0]
    pixels = idioms.to_float(math_ops.range(new_size))
    shift = idioms.product(step, translation[axis])
    center = idioms.rounded(idioms.product(pixels + 0.5, step) - shift)
    stretch = math_ops.maximum(step if attrs.antialias else 1.0, 1.0)
    reach = idioms.product(float(radius), stretch)

    width = math_ops.minimum(2 * idioms.to_int(math_ops.ceil(reach)) + 1, size)
    first = math_ops.ceil(idioms.rounded(center - reach) - 0.5)
    last = math_ops.floor(idioms.rounded(center + reach) - 0.5)
    first, last = idioms.clamp(first, size), idioms.clamp(last, size)
    sources = resampling.consecutive(first, width)
    distance = math_ops.abs(sources + 0.5 - center)
    weights = weight_at(idioms.product(distance, 1 / stretch))
    is_in_image = (center >= 0) & (center <= idioms.to_float(size))
    weights = idioms.keep(is_in_image & (sources <= last), weights)
    return resampling.Band(
        idioms.clamp(idioms.to_int(sources), size),
        resampling.normalize(weights),
        2 * reach / step,
    )

  return band


@xla_lowering.register("ScaleAndTranslate")
def _resize(
    attrs: Any, images: Any, size: Any, scale: Any, translation: Any
) -> Any:
  band = _bands(attrs, scale, translation)
  return resampling.resize(band, idioms.to_float(images), size)


@xla_lowering.register("ScaleAndTranslateGrad")
def _gradient(
    attrs: Any, gradient: Any, images: Any, scale: Any, translation: Any
) -> Any:
  band = _bands(attrs, scale, translation)
  size = idioms.sizes(images, 4)[1:3]
  return resampling.resize_gradient(band, gradient, size)
