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
"""`ExtractGlimpse` and `ExtractGlimpseV2` in ops that XLA has."""

from typing import Any

from tensorflow.python.framework import xla_lowering
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import array_ops_stack
from tensorflow.python.ops import gen_random_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import xla_idioms as idioms
from tensorflow.python.ops import xla_pixels as pixels


def _positions(attrs: Any, offset: Any, size: Any, glimpse_size: Any) -> Any:
  """Returns the rows, or the columns, of each image's glimpse."""
  size = idioms.to_float(size)
  is_first_version = attrs.op == "ExtractGlimpse"
  if attrs.normalized:
    offset = idioms.product(offset, size)
  if attrs.centered:
    is_halved = is_first_version or attrs.normalized
    offset = (offset / 2 if is_halved else offset) + size / 2
  if is_first_version or (attrs.normalized and attrs.centered):
    offset = idioms.rounded(offset) - idioms.to_float(glimpse_size) / 2
  steps = idioms.to_float(math_ops.range(glimpse_size))
  return idioms.truncate(offset)[:, None] + steps


def _noise(attrs: Any, images: Any, shape: Any) -> Any:
  """Returns what lies beyond the images. It stays in the range of each."""
  kind = attrs.noise or ("uniform" if attrs.uniform_noise else "gaussian")
  allowed = ["uniform"] + ([] if attrs.uniform_noise else ["gaussian", "zero"])
  if kind not in allowed:
    raise ValueError(
        f"With `uniform_noise={attrs.uniform_noise}`, `noise` must be in "
        f"{allowed}. Received: {kind!r}"
    )
  if kind == "zero":
    return 0.0
  axes = [1, 2, 3] if kind == "uniform" else [1, 2]
  low = math_ops.reduce_min(images, axes, keepdims=True)
  high = math_ops.reduce_max(images, axes, keepdims=True)
  if kind == "uniform":
    return low + (high - low) * gen_random_ops.random_uniform(shape, low.dtype)
  mean = math_ops.reduce_mean(images, axes, keepdims=True)
  deviation = math_ops.reduce_std(images, axes, keepdims=True)
  noise = deviation * gen_random_ops.random_standard_normal(shape, low.dtype)
  return math_ops.maximum(math_ops.minimum(mean + noise, high), low)


@xla_lowering.register("ExtractGlimpse", "ExtractGlimpseV2")
def _extract(attrs: Any, images: Any, size: Any, offsets: Any) -> Any:
  count, height, width, _ = idioms.sizes(images, 4)
  offsets = array_ops.reshape(offsets, [count, 2])
  rows, columns = array_ops_stack.unstack(size, 2)
  y = _positions(attrs, offsets[:, 0], height, rows)[:, :, None]
  x = _positions(attrs, offsets[:, 1], width, columns)[:, None, :]
  glimpses = pixels.read(images, math_ops.range(count), y, x)
  noise = _noise(attrs, images, array_ops.shape(glimpses))
  return array_ops.where_v2(pixels.is_inside(images, y, x), glimpses, noise)
