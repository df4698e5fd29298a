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
"""`HistogramFixedWidth` in ops that XLA has."""

from typing import Any

from tensorflow.python.framework import dtypes
from tensorflow.python.framework import xla_lowering
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import array_ops_stack
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import xla_idioms as idioms


@xla_lowering.register("HistogramFixedWidth")
def _histogram(attrs: Any, values: Any, value_range: Any, bins: Any) -> Any:
  """Counts in float64, as the kernel does. What it refuses is not counted."""
  bins = idioms.require(bins > 0, "nbins must be positive", bins)
  values = math_ops.cast(array_ops.reshape(values, [-1]), dtypes.float64)
  value_range = math_ops.cast(value_range, dtypes.float64)
  low, high = array_ops_stack.unstack(value_range, 2)
  count = math_ops.cast(bins, dtypes.float64)
  width = idioms.quotient(high, count) - idioms.quotient(low, count)
  offsets = math_ops.maximum(values, low) - low
  indices = idioms.to_int(idioms.clamp(idioms.quotient(offsets, width), bins))
  is_valid = ~math_ops.is_nan(values) & (low < high)
  indices = array_ops.where_v2(is_valid, indices, -1)
  ones = array_ops.ones_like(indices, attrs.dtype)
  return math_ops.unsorted_segment_sum(ones, indices, bins)
