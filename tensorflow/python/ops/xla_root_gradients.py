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
"""`SqrtGrad`, `RsqrtGrad` and `ReciprocalGrad`, with the same values in XLA.

The kernels return 0 wherever the incoming gradient is 0, and conjugate `y`.
XLA's do neither. Outside XLA, each function here is just its op.
"""

from __future__ import annotations

from typing import Any

from tensorflow.python.eager import context
from tensorflow.python.framework import ops
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import control_flow_util
from tensorflow.python.ops import gen_math_ops
from tensorflow.python.ops import math_ops


def sqrt_grad(y: Any, grad: Any) -> Any:
  """Returns `0.5 * grad / conj(y)`."""
  if not _is_for_xla(y):
    return gen_math_ops.sqrt_grad(y, grad)
  grad = ops.convert_to_tensor(grad)
  if y.dtype.is_complex:
    return _keep_zeros(0.5 * grad / math_ops.conj(y), grad, math_ops.abs(y) > 0)
  return _keep_zeros(gen_math_ops.sqrt_grad(y, grad), grad, y > 0)


def rsqrt_grad(y: Any, grad: Any) -> Any:
  """Returns `-0.5 * grad * conj(y)**3`."""
  if not _is_for_xla(y):
    return gen_math_ops.rsqrt_grad(y, grad)
  grad, y = ops.convert_to_tensor(grad), math_ops.conj(y)
  is_regular = _is_finite(y * y * y)
  result = _keep_zeros(-0.5 * (grad * y) * (y * y), grad, is_regular)
  if y.dtype.is_complex:
    return result
  # XLA starts with the cube, which in float16 overflows from `y = 41`. Where it
  # does not, keep XLA's rounding.
  usual = gen_math_ops.rsqrt_grad(y, grad)
  return array_ops.where_v2(is_regular, usual, result)


def reciprocal_grad(y: Any, grad: Any) -> Any:
  """Returns `-grad * conj(y)**2`."""
  if not _is_for_xla(y):
    return gen_math_ops.reciprocal_grad(y, grad)
  grad = ops.convert_to_tensor(grad)
  if y.dtype.is_complex:
    result = -math_ops.square(math_ops.conj(y)) * grad
  else:
    result = gen_math_ops.reciprocal_grad(y, grad)
  return _keep_zeros(result, grad, _is_finite(y * y))


def _is_finite(x: Any) -> Any:
  return math_ops.is_finite(math_ops.abs(x) if x.dtype.is_complex else x)


def _keep_zeros(result: Any, grad: Any, is_regular: Any) -> Any:
  # Not where `y` is regular: a second derivative has to pass through a `grad`
  # of 0 there. Testing `result` for NaN instead takes three times as long.
  zero = array_ops.zeros([], result.dtype)
  is_kept = math_ops.logical_or(math_ops.not_equal(grad, zero), is_regular)
  return array_ops.where_v2(is_kept, result, zero)


def _is_for_xla(y: Any) -> bool:
  """Whether XLA will compile the gradient of the op that made `y`."""
  if context.executing_eagerly():
    return False
  if control_flow_util.GraphOrParentsInXlaContext(ops.get_default_graph()):
    return True
  # The gradient of a compiled function is compiled too, but may be built later.
  graph = y.graph if isinstance(y, ops.SymbolicTensor) else None
  while graph is not None:
    if getattr(graph, "must_compile", False):
      return True
    graph = getattr(graph, "outer_graph", None)
  return False
