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
"""`Dilation2D` and its gradients in ops that XLA has. It serves erosion too."""

from __future__ import annotations

from typing import Any

from tensorflow.python.framework import xla_lowering
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import xla_idioms as idioms
from tensorflow.python.ops import xla_windows as windows


def _search(attrs: Any, images: Any, filters: Any) -> tuple[Any, Any, Any]:
  """Returns the dilation, the taps that give it, and the window's two axes."""
  if attrs.strides[::3] != [1, 1] or attrs.rates[::3] != [1, 1]:
    raise ValueError(
        "`strides` and `dilations` must be 1 for the batch and the channels. "
        f"Received: {attrs.strides} and {attrs.rates}"
    )
  shape, taps = idioms.sizes(images, 4), idioms.sizes(filters, 3)
  rows, columns = (
      windows.axis(
          shape[i], taps[i - 1], attrs.strides[i], attrs.padding, attrs.rates[i]
      )
      for i in (1, 2)
  )
  heights = array_ops.reshape(filters, [taps[0] * taps[1], shape[3]])
  return *windows.maximum(images, rows, columns, heights), (rows, columns)


@xla_lowering.register("Dilation2D")
def _dilate(attrs: Any, images: Any, filters: Any) -> Any:
  return _search(attrs, images, filters)[0]


@xla_lowering.register("Dilation2DBackpropInput")
def _input_gradient(attrs: Any, images: Any, filters: Any, grad: Any) -> Any:
  _, taps, axes = _search(attrs, images, filters)
  shape = idioms.sizes(images, 4)
  indices = windows.image_starts(shape) + windows.flat_indices(taps, *axes)
  return windows.scatter(grad, indices, shape)


@xla_lowering.register("Dilation2DBackpropFilter")
def _filter_gradient(attrs: Any, images: Any, filters: Any, grad: Any) -> Any:
  _, taps, _ = _search(attrs, images, filters)
  shape = idioms.sizes(filters, 3)
  indices = math_ops.maximum(taps, 0) * shape[2] + math_ops.range(shape[2])
  return windows.scatter(grad, indices, shape)
