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
"""`MaxPoolWithArgmax` and its gradient in ops that XLA has."""

from __future__ import annotations

from typing import Any

from tensorflow.python.framework import dtypes
from tensorflow.python.framework import xla_lowering
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import xla_idioms as idioms
from tensorflow.python.ops import xla_windows as windows


@xla_lowering.register("MaxPoolWithArgmax")
def _pool(attrs: Any, images: Any) -> tuple[Any, Any]:
  """Returns the greatest value of each window, and its flat index."""
  if attrs.ksize[::3] != [1, 1] or attrs.strides[::3] != [1, 1]:
    raise ValueError(
        "`ksize` and `strides` must be 1 for the batch and the channels. "
        f"Received: {attrs.ksize} and {attrs.strides}"
    )
  shape = idioms.sizes(images, 4)
  rows, columns = (
      windows.axis(shape[i], attrs.ksize[i], attrs.strides[i], attrs.padding)
      for i in (1, 2)
  )
  values, taps = windows.maximum(images, rows, columns)
  indices = windows.flat_indices(taps, rows, columns)
  if attrs.include_batch_in_index:
    indices += windows.image_starts(shape)
  return values, math_ops.cast(indices, attrs.Targmax)


@xla_lowering.register("MaxPoolGradWithArgmax")
def _gradient(attrs: Any, images: Any, gradient: Any, indices: Any) -> Any:
  shape = idioms.sizes(images, 4)
  indices = math_ops.cast(indices, dtypes.int64)
  if not attrs.include_batch_in_index:
    indices += windows.image_starts(shape)
  return windows.scatter(gradient, indices, shape)
