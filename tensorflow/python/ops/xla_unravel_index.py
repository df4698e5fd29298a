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
"""`UnravelIndex` in ops that XLA has."""

from typing import Any

from tensorflow.python.framework import xla_lowering
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import math_ops


@xla_lowering.register("UnravelIndex")
def _unravel(unused_attrs: Any, indices: Any, dims: Any) -> Any:
  strides = math_ops.cumprod(dims, exclusive=True, reverse=True)
  quotients = math_ops.truncatediv(
      array_ops.reshape(indices, [1, -1]), strides[:, None]
  )
  result = math_ops.truncatemod(quotients, dims[:, None])
  shape = array_ops.concat([array_ops.shape(dims), array_ops.shape(indices)], 0)
  return array_ops.reshape(result, shape)
