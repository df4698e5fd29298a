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
"""Lets initializers work on shapes that are only known at run time.

An initializer passes its shape through `canonical`, or through `packed` if it
does no arithmetic on it. Both return a shape without tensors as it came. Where
`is_symbolic` then holds, the functions here stand in for the initializer's
Python arithmetic, and give the values that it would give.
"""

from __future__ import annotations

from collections import abc
from typing import Any

from tensorflow.python.framework import constant_op
from tensorflow.python.framework import dtypes
from tensorflow.python.framework import ops
from tensorflow.python.framework import tensor_shape
from tensorflow.python.framework import tensor_util
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import gen_array_ops
from tensorflow.python.ops import gen_linalg_ops
from tensorflow.python.ops import math_ops

# The standard deviation of a unit normal that is cut off at two deviations.
_TRUNCATED_STDDEV = 0.87962566103423978


def _is_tensor(value: Any) -> bool:
  # The first test spares plain shapes the cost of the second.
  return not isinstance(value, (int, list, tuple)) and tensor_util.is_tf_type(
      value
  )


def is_symbolic(shape: Any) -> bool:
  """Returns whether `shape` is a list or tuple that holds a tensor."""
  return isinstance(shape, (list, tuple)) and any(map(_is_tensor, shape))


def _static_if_possible(dim: Any) -> Any:
  if not _is_tensor(dim):
    return tensor_shape.dimension_value(dim)
  value = tensor_util.constant_value(dim)
  try:
    return int(dim if value is None else value)
  except (TypeError, NotImplementedError):
    return ops.convert_to_tensor(dim)


def _needs_int64(dim: Any) -> bool:
  if _is_tensor(dim):
    return dim.dtype == dtypes.int64
  return isinstance(dim, int) and dim > dtypes.int32.max


def _cast(shape: Any, dtype: dtypes.DType) -> tuple[Any, ...]:
  """Returns `shape` with `dtype` on each of its tensors."""
  dims = []
  for axis, dim in enumerate(shape):
    if _is_tensor(dim):
      valid = dim.dtype.is_integer and not dim.shape.rank
      dims.append(math_ops.cast(dim, dtype))
    else:
      dims.append(tensor_shape.dimension_value(dim))
      valid = dims[-1] is not None
    if not valid:
      raise TypeError(
          f"Dimension {axis} of `shape` must be an int or a scalar integer "
          f"tensor, such as `tf.shape(x)[{axis}]`. Received: shape={shape}"
      )
  return tuple(dims)


def canonical(shape: Any, dtype: dtypes.DType | None = None) -> Any:
  """Splits `shape` into dimensions, as ints wherever their value is known.

  Args:
    shape: Anything that an initializer takes as a shape.
    dtype: The dtype for symbolic dimensions. By default it is int32, unless a
      dimension needs int64.

  Returns:
    `shape` itself if it has no tensor in it, else a tuple of ints and scalar
    tensors of one dtype.

  Raises:
    TypeError: If a dimension beside a symbolic one is not an integer.
    ValueError: If `shape` is a tensor of unknown length.
  """
  if _is_tensor(shape) and shape.shape.rank in (1, None):
    if not shape.shape.is_fully_defined():
      raise ValueError(
          "This initializer needs to know the number of dimensions while "
          "tracing. Set it with `tf.ensure_shape(shape, [rank])`. "
          f"Received: shape={shape}"
      )
    vector = ops.convert_to_tensor(shape)
    known = tensor_util.constant_value_as_shape(vector)
    sizes = known.with_rank(vector.shape.as_list()[0]).as_list()
    shape = [vector[i] if n is None else n for i, n in enumerate(sizes)]
  if not is_symbolic(shape):
    return shape
  dims = tuple(map(_static_if_possible, shape))
  if not is_symbolic(dims):
    return dims
  if dtype is None:
    dtype = dtypes.int64 if any(map(_needs_int64, dims)) else dtypes.int32
  return _cast(dims, dtype)


def packed(shape: Any) -> Any:
  """Returns `shape` in a form that ops take even if it has int64 tensors."""
  if is_symbolic(shape) and any(map(_needs_int64, shape)):
    return ops.convert_to_tensor(_cast(shape, dtypes.int64), dtypes.int64)
  return shape


def _product(dims: abc.Sequence[Any], dtype: dtypes.DType) -> Any:
  product = constant_op.constant(1, dtype)
  for dim in dims:
    product *= math_ops.cast(dim, dtype) if _is_tensor(dim) else dim
  return product


def variance_scaling(
    initializer: Any,
    generator: Any,
    full_shape: abc.Sequence[Any],
    shape: Any,
    dtype: dtypes.DType,
    **kwargs: Any,
) -> Any:
  """Draws what a `VarianceScaling` initializer does, for a symbolic shape.

  The arithmetic is in float64, as Python's is, and is rounded once at the end.
  Fans would overflow float16, and their products int32.

  Args:
    initializer: Gives the `scale`, `mode` and `distribution`.
    generator: Has `truncated_normal`, `random_normal` and `random_uniform`.
    full_shape: The canonical shape that the fans are taken from.
    shape: The shape to draw, which differs for a partition.
    dtype: The dtype to draw.
    **kwargs: Passed on to the generator.

  Returns:
    A tensor of the given `shape` and `dtype`.
  """
  inputs, outputs = full_shape[-2:][0], full_shape[-1]  # The same in a vector.
  fan_in = _product([*full_shape[:-2], inputs], dtypes.float64)
  fan_out = _product([*full_shape[:-2], outputs], dtypes.float64)
  if initializer.mode == "fan_in":
    fan = fan_in
  elif initializer.mode == "fan_out":
    fan = fan_out
  else:
    fan = (fan_in + fan_out) / 2.0
  scale = float(initializer.scale) / math_ops.maximum(fan, 1.0)

  if initializer.distribution == "uniform":
    limit = math_ops.cast(math_ops.sqrt(3.0 * scale), dtype)
    return generator.random_uniform(shape, -limit, limit, dtype, **kwargs)
  if initializer.distribution == "untruncated_normal":
    stddev = math_ops.cast(math_ops.sqrt(scale), dtype)
    return generator.random_normal(shape, 0.0, stddev, dtype, **kwargs)
  stddev = math_ops.cast(math_ops.sqrt(scale) / _TRUNCATED_STDDEV, dtype)
  return generator.truncated_normal(shape, 0.0, stddev, dtype, **kwargs)


def unit_scaling_limit(
    shape: abc.Sequence[Any], factor: float, dtype: dtypes.DType
) -> Any:
  """Returns the bound of `UniformUnitScaling` for a canonical shape."""
  inputs = math_ops.maximum(_product(shape[:-1], dtypes.float64), 1.0)
  return math_ops.cast(math_ops.sqrt(3.0 / inputs) * float(factor), dtype)


def orthogonal(
    generator: Any,
    shape: abc.Sequence[Any],
    dtype: dtypes.DType,
    **kwargs: Any,
) -> Any:
  """Draws what `Orthogonal` does before its gain, for a canonical shape."""
  rows = _product(shape[:-1], dtypes.int64)
  cols = _product(shape[-1:], dtypes.int64)
  tall = [math_ops.maximum(rows, cols), math_ops.minimum(rows, cols)]
  q, r = gen_linalg_ops.qr(generator.random_normal(tall, dtype=dtype, **kwargs))
  q *= math_ops.sign(array_ops.matrix_diag_part(r))
  # A permutation, since the branches of a `cond` would differ in shape.
  q = array_ops.transpose(q, array_ops.where_v2(rows < cols, [1, 0], [0, 1]))
  return array_ops.reshape(q, shape)


def constant(
    value: Any,
    shape: abc.Sequence[Any],
    dtype: dtypes.DType | None,
    pad: bool = False,
    verify_shape: bool = False,
) -> Any:
  """Returns `tf.constant(value, dtype, shape)` for a canonical shape.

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
  size = value.shape.num_elements()
  elements = array_ops.reshape(value, [-1])
  if size == 1:
    result = array_ops.fill(shape, elements[0])
  else:
    if pad and size:
      missing = _product(shape, dtypes.int64) - size
      padding = array_ops.fill([missing], elements[-1])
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
  return not is_symbolic((a, b)) and a > b


def checked(tensor: Any, shape: Any) -> Any:
  """Returns `tensor`, or fails if it turns out not to have `shape`'s size."""
  # XLA drops assertions, but not a reshape.
  return array_ops.reshape(tensor, shape) if is_symbolic(shape) else tensor


def leading_size(tensor: Any) -> Any:
  """Returns the first dimension of `tensor`, as an int if it is known."""
  size = tensor.shape.as_list()[0]
  return array_ops.shape(tensor)[0] if size is None else size
