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
"""`ExtractVolumePatches` in ops that XLA has.

Its gradient slices a sparse matrix and multiplies by it, so those ops are here
as well.
"""

from __future__ import annotations

import math
from typing import Any

from tensorflow.python.framework import xla_lowering
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import xla_idioms as idioms
from tensorflow.python.ops import xla_windows as windows


@xla_lowering.register("ExtractVolumePatches")
def _extract(attrs: Any, volumes: Any) -> Any:
  """Gathers the voxels of each patch, which are zero in the padding."""
  if attrs.ksizes[::4] != [1, 1] or attrs.strides[::4] != [1, 1]:
    raise ValueError(
        "`ksizes` and `strides` must be 1 for the batch and the channels. "
        f"Received: {attrs.ksizes} and {attrs.strides}"
    )
  count, *sizes, channels = idioms.sizes(volumes, 5)
  axes = [
      windows.axis(size, attrs.ksizes[i], attrs.strides[i], attrs.padding)
      for i, size in enumerate(sizes, 1)
  ]
  # These two get the three axes of the output, then the three of a patch.
  voxels: Any = 0
  is_inside: Any = True
  for i, axis in enumerate(axes):
    shape = [1] * 6
    shape[i], shape[i + 3] = axis.count, axis.taps
    positions = axis.positions(0)[:, None] + math_ops.range(axis.taps)
    positions = array_ops.reshape(positions, shape)
    is_inside &= (positions >= 0) & (positions < axis.size)
    voxels = voxels * axis.size + idioms.clamp(positions, axis.size)
  volumes = array_ops.reshape(volumes, [count, math.prod(sizes), channels])
  patches = array_ops.gather(volumes, voxels, axis=1)
  patches = idioms.keep(is_inside[..., None], patches)
  depth = math.prod(attrs.ksizes) * channels
  return array_ops.reshape(patches, [count, *(a.count for a in axes), depth])


@xla_lowering.register("SparseSlice")
def _sparse_slice(
    unused_attrs: Any,
    indices: Any,
    values: Any,
    shape: Any,
    start: Any,
    size: Any,
) -> tuple[Any, Any, Any]:
  """Keeps the entries in a box. Their number is dynamic, and has a bound."""
  indices -= start
  is_kept = math_ops.reduce_all((indices >= 0) & (indices < size), 1)
  return (
      *idioms.select_rows(is_kept, indices, values),
      math_ops.maximum(math_ops.minimum(shape - start, size), 0),
  )


@xla_lowering.register("SparseTensorDenseMatMul")
def _sparse_matmul(
    attrs: Any, indices: Any, values: Any, shape: Any, dense: Any
) -> Any:
  """Adds a multiple of a row of `dense` to the result for each entry."""
  rows, columns = (1, 0) if attrs.adjoint_a else (0, 1)
  if attrs.adjoint_a:
    values = math_ops.conj(values)
  if attrs.adjoint_b:
    dense = array_ops.transpose(dense, [1, 0], conjugate=True)
  count = idioms.require(
      math_ops.equal(idioms.to_int(shape[columns]), idioms.sizes(dense, 2)[0]),
      "inner dimensions must match",
      shape[rows],
  )
  terms = idioms.widen(array_ops.gather(dense, indices[:, columns]))
  terms *= idioms.widen(values)[:, None]
  total = math_ops.unsorted_segment_sum(terms, indices[:, rows], count)
  return math_ops.cast(total, dense.dtype)
