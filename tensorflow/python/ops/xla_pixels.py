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
"""Reads single pixels, for the lowerings of the ops that sample images."""

from typing import Any

from tensorflow.python.ops import array_ops
from tensorflow.python.ops import xla_idioms as idioms


def is_inside(images: Any, y: Any, x: Any) -> Any:
  """Tells whether float positions lie between the first and the last pixel."""
  _, height, width, _ = idioms.sizes(images, 4)
  rows = (y >= 0) & (y <= idioms.to_float(height - 1))
  columns = (x >= 0) & (x <= idioms.to_float(width - 1))
  return (rows & columns)[..., None]


def number(shape: Any, image: Any, y: Any, x: Any) -> Any:
  """Numbers the pixels of a batch. Positions outside it get the nearest one.

  Args:
    shape: The four dimensions of the batch.
    image: A vector of indices into the batch.
    y: Whole float rows, which broadcast to `[len(image), height, width]`.
    x: The columns, likewise.

  Returns:
    An int32 tensor of that shape.
  """
  count, height, width, _ = shape

  def index(position: Any, size: Any) -> Any:
    # The second time is for a NaN.
    return idioms.clamp(idioms.to_int(idioms.clamp(position, size)), size)

  image = idioms.clamp(image, count)[:, None, None]
  return (image * height + index(y, height)) * width + index(x, width)


def read(images: Any, image: Any, y: Any, x: Any) -> Any:
  """Returns the channels of the pixels that `number` finds."""
  shape = count, height, width, channels = idioms.sizes(images, 4)
  pixels = array_ops.reshape(images, [count * height * width, channels])
  return array_ops.gather(pixels, number(shape, image, y, x))
