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
"""Lets one formula in an initializer serve static and symbolic dimensions.

An initializer passes its shape through `canonical` on entry. The arithmetic
here is Python's on numbers, so a static shape adds nothing to the graph. On
tensors it builds ops that give the same values.
"""

from __future__ import annotations

import math
from typing import Any

from tensorflow.python.framework import constant_op
from tensorflow.python.framework import dtypes
from tensorflow.python.framework import ops
from tensorflow.python.framework import tensor_shape
from tensorflow.python.framework import tensor_util
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import gen_array_ops
from tensorflow.python.ops import math_ops


class _SymbolicShape(tuple):  # type: ignore[type-arg]
  """Ints, and at least one scalar tensor. The tensors have one dtype."""


def is_symbolic(shape: Any) -> bool:
  """Returns whether `canonical` has left a tensor in `shape`."""
  return isinstance(shape, _SymbolicShape)


def _is_tensor(x: Any) -> bool:
  # The first test spares plain shapes the cost of the second.
  plain = isinstance(x, (int, float, list, tuple))
  return not plain and tensor_util.is_tensor(x)


def _is_unknown(x: Any) -> bool:
  return _is_tensor(x) and tensor_util.constant_value(x) is None


def _resolve(dim: Any) -> Any:
  """Returns a dimension as a number if its value is known, else as a tensor."""
  if not _is_tensor(dim):
    dim = tensor_shape.dimension_value(dim)
    return None if dim is None else int(dim)
  if _is_unknown(dim):
    dim = ops.convert_to_tensor(dim)  # Reads a variable.
  return dim if _is_unknown(dim) else int(tensor_util.constant_value(dim))


def _unstack(shape: Any) -> list[Any]:
  if not shape.shape.is_fully_defined():
    raise ValueError(
        "This initializer needs to know the number of dimensions while "
        "tracing. Set it with `tf.ensure_shape(shape, [rank])`. "
        f"Received: shape={shape}"
    )
  vector = ops.convert_to_tensor(shape)
  if not _is_unknown(vector):
    return [int(n) for n in tensor_util.constant_value(vector)]
  known = tensor_util.constant_value_as_shape(vector)
  sizes = known.with_rank(vector.shape.as_list()[0]).as_list()
  return [vector[i] if n is None else n for i, n in enumerate(sizes)]


def canonical(
    shape: Any, dtype: dtypes.DType = dtypes.int64, check: bool = True
) -> Any:
  """Splits `shape` into dimensions, as ints wherever their value is known.

  Args:
    shape: Anything that an initializer takes as a shape.
    dtype: The dtype for symbolic dimensions.
    check: False leaves `None` and floats to the op that gets the shape.

  Returns:
    `shape` itself if it has no tensor in it, else a tuple of ints and scalar
    tensors.

  Raises:
    TypeError: If a dimension beside a symbolic one is not an integer.
    ValueError: If `shape` is a tensor of unknown length.
  """
  if _is_tensor(shape) and shape.shape.rank in (1, None):
    shape = _unstack(shape)
  if not isinstance(shape, (list, tuple)) or not any(map(_is_tensor, shape)):
    return shape
  dims = tuple(map(_resolve, shape))
  if not any(map(_is_tensor, dims)):
    return dims
  for axis, dim in enumerate(dims if check else ()):
    if dim is None or (
        _is_tensor(dim) and (dim.shape.rank or not dim.dtype.is_integer)
    ):
      raise TypeError(
          f"Dimension {axis} of `shape` must be an int or a scalar integer "
          f"tensor, such as `tf.shape(x)[{axis}]`. Received: shape={shape}"
      )
  return _SymbolicShape(cast(dim, dtype) for dim in dims)


def cast(x: Any, dtype: dtypes.DType) -> Any:
  """Casts a tensor. A number stays as it is, for an op to convert."""
  return math_ops.cast(x, dtype) if _is_unknown(x) else x


def as_int(dim: Any) -> Any:
  """Returns `int(dim)`. A tensor stays as it is."""
  return dim if _is_unknown(dim) else int(dim)


def as_float(dim: Any) -> Any:
  """Returns `float(dim)`. A tensor gets a Python float's precision."""
  return math_ops.cast(dim, dtypes.float64) if _is_unknown(dim) else float(dim)


def coefficient(x: Any, shape: Any) -> Any:
  """Returns `x`, as a float if it is to meet the fans of a symbolic shape."""
  return as_float(x) if is_symbolic(shape) else x


def sqrt(x: Any) -> Any:
  """Returns `math.sqrt(x)`."""
  return math_ops.sqrt(x) if _is_unknown(x) else math.sqrt(x)


def maximum(a: Any, b: Any) -> Any:
  """Returns `max(a, b)`."""
  if _is_unknown(a):
    return math_ops.maximum(a, b)
  return math_ops.maximum(b, a) if _is_unknown(b) else max(a, b)


def minimum(a: Any, b: Any) -> Any:
  """Returns `min(a, b)`."""
  if _is_unknown(a):
    return math_ops.minimum(a, b)
  return math_ops.minimum(b, a) if _is_unknown(b) else min(a, b)


def transpose_if(condition: Any, matrix: Any) -> Any:
  """Returns the transpose of `matrix` if `condition` holds, else `matrix`."""
  if _is_unknown(condition):
    # A permutation, since the branches of a `cond` would differ in shape.
    permutation = array_ops.where_v2(condition, [1, 0], [0, 1])
    return array_ops.transpose(matrix, permutation)
  return array_ops.matrix_transpose(matrix) if condition else matrix


def constant(
    value: Any,
    shape: Any,
    dtype: dtypes.DType | None,
    pad: bool = False,
    verify_shape: bool = False,
) -> Any:
  """Returns `tf.constant(value, dtype, shape)` for a symbolic shape.

  Args:
    value: One element to fill `shape` with, or its elements in order.
    shape: The canonical shape of the result.
    dtype: The dtype of the result, or None to take that of `value`.
    pad: Whether to repeat the last element if there are too few, as v1 does.
    verify_shape: Whether `shape` has to be the shape of `value`.

  Returns:
    A tensor. An op fails when it runs if `value` does not suit `shape`.
  """
  value = constant_op.constant(value, dtype)
  shape = ops.convert_to_tensor(shape)
  size = value.shape.num_elements()
  elements = array_ops.reshape(value, [-1])
  if size == 1:
    result = array_ops.fill(shape, elements[0])
  else:
    if pad and size:
      missing = math_ops.reduce_prod(shape, keepdims=True) - size
      padding = array_ops.fill(missing, elements[-1])
      elements = array_ops.concat([elements, padding], 0)
    result = array_ops.reshape(elements, shape)
  if verify_shape:
    # Not `check_ops`: importing it from `init_ops` can close an import cycle.
    return gen_array_ops.ensure_shape(result, value.shape)
  return result


def convolution_shape(shape: Any, name: str) -> Any:
  """Returns the canonical shape of a kernel whose window has to be static."""
  shape = canonical(shape, dtypes.int32)
  for axis, dim in enumerate(shape[:-2]):
    if _is_tensor(dim):
      raise TypeError(
          f"{name} needs a static kernel size, but dimension {axis} is only "
          "known at run time. Pass it as a Python int; the numbers of filters "
          f"can stay tensors. Received: shape={shape}"
      )
  return shape


def known_greater(a: Any, b: Any) -> bool:
  """Returns whether the dimension `a` is greater than `b` while tracing."""
  return not _is_unknown(a) and not _is_unknown(b) and a > b


def checked(tensor: Any, shape: Any) -> Any:
  """Returns `tensor`, or fails if it turns out not to have `shape`'s size."""
  # XLA drops assertions, but not a reshape.
  return array_ops.reshape(tensor, shape) if is_symbolic(shape) else tensor


def leading_size(tensor: Any) -> Any:
  """Returns the first dimension of `tensor`, as an int if it is known."""
  size = tensor.shape.as_list()[0]
  return array_ops.shape(tensor)[0] if size is None else size
