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
"""The `SparseSegment*` ops and their gradients in ops that XLA has.

They serve `embedding_lookup_sparse`. Unless the number of segments is given,
XLA takes the segment ids as a constant; see `xla_segments`.
"""

from __future__ import annotations

import math
from typing import Any

from tensorflow.python.framework import xla_lowering
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import sort_ops
from tensorflow.python.ops import xla_idioms as idioms
from tensorflow.python.ops import xla_segments as segments

_OPS = ("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN")


def _scale(op: str, rows: Any, ids: Any) -> Any:
  """Divides the row of each segment as the op asks."""
  if op.startswith("SparseSegmentSum"):
    return rows
  lengths = segments.lengths(ids, array_ops.shape(rows)[0], rows)
  lengths = math_ops.cast(math_ops.maximum(lengths, 1), rows.dtype)
  return rows / (math_ops.sqrt(lengths) if "SqrtN" in op else lengths)


@xla_lowering.register(*_OPS, constant_input=2)
@xla_lowering.register(*(op + "WithNumSegments" for op in _OPS))
def _reduce(
    attrs: Any, data: Any, indices: Any, ids: Any, count: Any = None
) -> Any:
  """Reduces rows of `data`. In floats, an index that is not there gives NaN."""
  rows = idioms.widen(array_ops.gather(data, indices))
  if data.dtype.is_floating:
    size = array_ops.shape(data, out_type=indices.dtype)[0]
    is_valid = idioms.as_rows((indices >= 0) & (indices < size), data)
    rows = array_ops.where_v2(
        is_valid, rows, array_ops.constant(math.nan, rows.dtype)
    )
  count = segments.count(ids) if count is None else count
  total = math_ops.unsorted_segment_sum(rows, ids, count)
  return math_ops.cast(_scale(attrs.op, total, ids), data.dtype)


def _spread(op: str, gradient: Any, ids: Any, targets: Any, count: Any) -> Any:
  """Adds the gradient of each entry to its target among `count` rows."""
  rows = array_ops.gather(_scale(op, idioms.widen(gradient), ids), ids)
  total = math_ops.unsorted_segment_sum(rows, targets, count)
  return math_ops.cast(total, gradient.dtype)


@xla_lowering.register(*(op + "Grad" for op in _OPS))
def _gradient(attrs: Any, grad: Any, indices: Any, ids: Any, size: Any) -> Any:
  return _spread(attrs.op, grad, ids, indices, size)


@xla_lowering.register(*(op + "GradV2" for op in _OPS))
def _sparse_gradient(
    attrs: Any, gradient: Any, indices: Any, ids: Any, size: Any
) -> tuple[Any, Any]:
  """Returns the gradient of each row that was read, and those rows in order."""
  del size
  order = sort_ops.argsort(array_ops.reshape(indices, [-1]))
  indices, ids = array_ops.gather(indices, order), array_ops.gather(ids, order)
  previous = array_ops.concat([indices[:1] - 1, indices[:-1]], 0)
  is_new = idioms.to_int(math_ops.not_equal(indices, previous))
  targets, (bound,) = math_ops.cumsum(is_new) - 1, idioms.sizes(indices, 1)
  return idioms.first_rows(
      math_ops.reduce_sum(is_new),
      _spread(attrs.op, gradient, ids, targets, bound),
      math_ops.unsorted_segment_max(indices, targets, bound),
  )
