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
"""`MaxPool` with explicit padding, and its gradient, in ops that XLA has."""

from __future__ import annotations

from typing import Any

from tensorflow.python.framework import xla_lowering
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import xla_idioms as idioms
from tensorflow.python.ops import xla_windows as windows


def _has_explicit_padding(attrs: Any) -> bool:
  """Tells so of a pool over height and width. No kernel takes any other."""
  if attrs.padding != "EXPLICIT" or attrs.data_format not in ("NHWC", "NCHW"):
    return False
  others = map(attrs.data_format.index, "NC")
  return all(attrs.ksize[i] == attrs.strides[i] == 1 for i in others)


def _reorder(images: Any, source: str, target: str) -> Any:
  return array_ops.transpose(images, [source.index(axis) for axis in target])


def _search(attrs: Any, images: Any) -> tuple[Any, Any, Any]:
  """Returns the maxima and their taps as NHWC, and the window's two axes."""
  shape = idioms.sizes(images, 4)
  rows, columns = (
      windows.axis(
          shape[i],
          attrs.ksize[i],
          attrs.strides[i],
          attrs.explicit_paddings[2 * i : 2 * i + 2],
      )
      for i in map(attrs.data_format.index, "HW")
  )
  images = _reorder(images, attrs.data_format, "NHWC")
  return *windows.maximum(images, rows, columns), (rows, columns)


@xla_lowering.register("MaxPool", despite_kernel=_has_explicit_padding)
def _pool(attrs: Any, images: Any) -> Any:
  return _reorder(_search(attrs, images)[0], "NHWC", attrs.data_format)


@xla_lowering.register("MaxPoolGrad", despite_kernel=_has_explicit_padding)
def _gradient(attrs: Any, images: Any, unused_pooled: Any, grad: Any) -> Any:
  _, taps, axes = _search(attrs, images)
  shape = idioms.sizes(_reorder(images, attrs.data_format, "NHWC"), 4)
  indices = windows.image_starts(shape) + windows.flat_indices(taps, *axes)
  grad = idioms.keep(taps >= 0, _reorder(grad, attrs.data_format, "NHWC"))
  result = windows.scatter(grad, indices, shape)
  return _reorder(result, "NHWC", attrs.data_format)
