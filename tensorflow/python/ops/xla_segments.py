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
"""The sorted `Segment*` ops in ops that XLA has.

The last id sets the size of the result, and nothing bounds it. So XLA takes the
ids as a constant, as it does any argument that sets a shape.
"""

from __future__ import annotations

import math
from typing import Any

from tensorflow.python.framework import xla_lowering
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import xla_idioms as idioms


def count(ids: Any) -> Any:
  """Returns the number of segments that sorted ids ask for."""
  ids = array_ops.concat([array_ops.zeros([1], ids.dtype), ids], 0)
  return idioms.require(
      ids[1:] >= ids[:-1],
      "segment ids must be sorted and not negative",
      math_ops.maximum(math_ops.reduce_max(ids[1:]), -1) + 1,
  )


def lengths(ids: Any, segments: Any, like: Any) -> Any:
  """Returns each segment's length, to broadcast over the rows of `like`."""
  ones = array_ops.ones_like(idioms.to_int(ids))
  result = math_ops.unsorted_segment_sum(ones, ids, segments)
  return idioms.as_rows(result, like)


@xla_lowering.register("SegmentSum", "SegmentMean", constant_input=1)
def _sum(attrs: Any, data: Any, ids: Any) -> Any:
  segments = count(ids)
  result = math_ops.unsorted_segment_sum(idioms.widen(data), ids, segments)
  if attrs.op == "SegmentMean":
    divisor = math_ops.maximum(lengths(ids, segments, data), 1)
    divide = math_ops.truncatediv if data.dtype.is_integer else math_ops.realdiv
    result = divide(result, math_ops.cast(divisor, result.dtype))
  return math_ops.cast(result, data.dtype)


@xla_lowering.register("SegmentProd", constant_input=1)
def _product(unused_attrs: Any, data: Any, ids: Any) -> Any:
  result = math_ops.unsorted_segment_prod(idioms.widen(data), ids, count(ids))
  return math_ops.cast(result, data.dtype)


@xla_lowering.register("SegmentMax", "SegmentMin", constant_input=1)
def _extreme(attrs: Any, data: Any, ids: Any) -> Any:
  """Unlike in the unsorted ops, infinities count and an empty segment is 0."""
  if attrs.op == "SegmentMax":
    scatter = array_ops.tensor_scatter_max
    start = data.dtype.min if data.dtype.is_integer else -math.inf
  else:
    scatter = array_ops.tensor_scatter_min
    start = data.dtype.max if data.dtype.is_integer else math.inf
  segments = count(ids)
  shape = array_ops.shape(data, out_type=segments.dtype)
  shape = array_ops.concat([[segments], shape[1:]], 0)
  start = array_ops.fill(shape, array_ops.constant(start, data.dtype))
  result = scatter(start, ids[:, None], data)
  return idioms.keep(lengths(ids, segments, data) > 0, result)
