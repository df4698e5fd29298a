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
"""Keeps a constant apart from others where folding them would lose it.

Grappler and XLA rewrite `(1 - p) + 1e-8` as `(1 + 1e-8) - p`, which in float32
is `1 - p`. They do that only to constants. So a constant that would be lost is
replaced by an equal tensor that depends on the other operand. Every other
operand is returned as it came, and no node is added for it.
"""

from __future__ import annotations

import numbers
from typing import Any, Iterator, Sequence

import numpy as np

from tensorflow.python.framework import dtypes
from tensorflow.python.framework import ops
from tensorflow.python.framework import tensor_util
from tensorflow.python.ops import gen_math_ops
from tensorflow.python.util import nest

# The square root of the dtype's epsilon. A constant whose relative error is
# greater has lost more than half of its digits.
_TOLERANCE = {
    dtypes.bfloat16: 2**-3.5,
    dtypes.float16: 2**-5,
    dtypes.float32: 2**-11.5,
    dtypes.float64: 2**-26,
    dtypes.complex64: 2**-11.5,
    dtypes.complex128: 2**-26,
}
# The powers of two between which a factor keeps those digits. Denormal numbers
# are flushed to zero, except in float16.
_EXPONENTS = {
    dtypes.bfloat16: (-126, 127.99),
    dtypes.float16: (-19, 15.999),
    dtypes.float32: (-126, 127.99),
    dtypes.float64: (-1022, 1023.99),
    dtypes.complex64: (-126, 127.99),
    dtypes.complex128: (-1022, 1023.99),
}

# These bound the time that tracing spends on one operation.
_MAX_NODES = 12
_MAX_DEPTH = 4
_MAX_ELEMENTS = 2**16
# The broadcasting `SelectV2` kernel takes no more.
_MAX_RANK = 8

# Optimizers remove these, or move them out of the way.
_TRANSPARENT = frozenset([
    "CheckNumerics", "EnsureShape", "ExpandDims", "Identity", "PreventGradient",
    "Reshape", "Snapshot", "Squeeze", "StopGradient", "StridedSlice",
    "Transpose",
])
_REDUCTIONS = frozenset(["Max", "Mean", "Min", "Sum"])
_CALLS = frozenset(["PartitionedCall", "StatefulPartitionedCall"])
_SUMS = frozenset(["Add", "AddN", "AddV2", "BiasAdd", "Neg", "Sub"])
_PRODUCTS = frozenset(["Mul", "RealDiv"])
_ARITHMETIC: dict[str, Any] = {
    "Add": np.add,
    "AddV2": np.add,
    "Cast": np.asarray,
    "Exp": np.exp,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Pow": np.power,
    "RealDiv": np.divide,
    "Sqrt": np.sqrt,
    "Square": np.square,
    "Sub": np.subtract,
}

_Symbolic = ops.SymbolicTensor


def keep_term(x: Any, y: Any) -> tuple[Any, Any]:
  """Returns the operands to use for `x + y` or `x - y`."""
  if isinstance(x, _Symbolic) and _loses_term([x], y):
    return x, _hidden(y, x)
  if isinstance(y, _Symbolic) and _loses_term([y], x):
    return _hidden(x, y), y
  return x, y


def keep_terms(terms: Sequence[Any]) -> Sequence[Any]:
  """Returns the operands to use for the sum of `terms`."""
  if not isinstance(terms[0], _Symbolic) or terms[0].dtype not in _TOLERANCE:
    return terms
  if not all(isinstance(x, _Symbolic) for x in terms):
    return terms
  constants = [x for x in terms if _value(x) is not None]
  others = [x for x in terms if _value(x) is None] if constants else []
  if not others:
    return terms
  lost = [x for x in constants if _loses_term(others + constants, x)]
  if not lost:
    return terms
  # `AddN` takes its terms in any order, so the small ones need one of two.
  rest = gen_math_ops.add_n([x for x in terms if all(x is not y for y in lost)])
  return [rest, _hidden(gen_math_ops.add_n(lost), rest)]


def loses_bias(value: Any, bias: Any, data_format: str | None) -> bool:
  """Whether a valid `BiasAdd` would lose `bias`, and so has to be an `add`."""
  if not isinstance(value, _Symbolic) or not _loses_term([value], bias):
    return False
  if (value.shape.rank or 0) < 2:
    return False
  channels = value.shape[1:2] if data_format == "NCHW" else value.shape[-1:]
  return bias.shape.rank == 1 and channels.is_compatible_with(bias.shape)


def keep_factor(x: Any, y: Any, power: int = 1) -> tuple[Any, Any]:
  """Returns the operands to use for `x * y**power`, with a power of 1 or -1."""
  if isinstance(x, _Symbolic) and _loses_factor(x, 1, y, power):
    return x, _hidden(y, x)
  if isinstance(y, _Symbolic) and _loses_factor(y, power, x, 1):
    return _hidden(x, y), y
  return x, y


def _loses_term(terms: Sequence[Any], addend: Any) -> bool:
  """Whether `addend` is a constant that would be lost among those of `terms`.

  Args:
    terms: Symbolic tensors of one dtype, to whose sum `addend` is added.
    addend: Any operand.

  Returns:
    Whether to keep `addend` from being folded.
  """
  first, dtype = terms[0], terms[0].dtype
  if dtype not in _TOLERANCE:
    return False
  if len(terms) == 1 and _origin(first).op.type not in _SUMS | _PRODUCTS:
    return False
  small = _operand_value(addend, dtype)
  if small is None:
    return False
  signs = set()
  for value, sign in _leaves(terms):
    if value is None:
      signs.add(sign)
    elif _is_absorbed(small, _largest(value), dtype):
      return _value(first) is None
  # Grappler also turns `(a - b) + c` into `a + (c - b)`, except in half
  # precision. Nothing is known of `b`, so take it to be of order 1.
  return (
      len(signs) == 2
      and dtype.size > 2
      and _is_absorbed(_largest(small), 1, dtype)
  )


def _loses_factor(x: Any, x_power: int, factor: Any, power: int) -> bool:
  """Whether the constants of `x**x_power * factor**power` fold out of range."""
  if x.dtype not in _EXPONENTS:
    return False
  if power == 1 and _origin(x).op.type not in _PRODUCTS:
    return False
  value = _operand_value(factor, x.dtype)
  if value is None:
    return False
  operand, (least, most) = x, _EXPONENTS[x.dtype]
  low = high = 0.0
  for _ in range(_MAX_DEPTH):
    sizes = np.abs(_regular(value)).astype(np.float64)
    if not sizes.size:
      break
    exponents = power * np.log2(sizes)
    low, high = low + exponents.min(), high + exponents.max()
    if low < least or high > most:
      return _value(operand) is None
    op = _origin(x).op
    if op.type not in _PRODUCTS:
      break
    left, right = op.inputs
    right_power = x_power if op.type == "Mul" else -x_power
    value, power, x = _value(right), right_power, left
    if value is None:
      value, power, x, x_power = _value(left), x_power, right, right_power
    if value is None:
      break
  return False


def _hidden(constant: Any, operand: Any) -> Any:
  """Returns `constant`, in a form that no optimizer can know for one."""
  constant = ops.convert_to_tensor(constant, operand.dtype)
  if max(constant.shape.rank or 0, operand.shape.rank or 0) > _MAX_RANK:
    return constant
  # The second value is taken only beside a NaN, so the result is NaN either
  # way. The operand is left as it is, and so is its gradient.
  is_number = gen_math_ops.equal(operand, operand)
  return gen_math_ops.select_v2(is_number, constant, gen_math_ops.neg(constant))


def _regular(value: Any) -> Any:
  """Returns the elements that are finite and not zero, as a vector."""
  value = np.ravel(value)
  return value[np.isfinite(value) & (value != 0)]


def _largest(value: Any) -> Any:
  value = _regular(value)
  return value[np.argmax(np.abs(value))] if value.size else 0


def _is_absorbed(small: Any, large: Any, dtype: Any) -> bool:
  """Whether an element of `small` is lost in `large + small`, of any sign."""
  small = _regular(small).astype(dtype.as_numpy_dtype)
  small = np.concatenate([small, -small])
  large = np.asarray(large).astype(small.dtype)
  with np.errstate(all="ignore"):
    kept = ((large + small) - large).astype(np.complex128)
    error = np.abs(kept / small.astype(np.complex128) - 1)
  return not np.all(error <= _TOLERANCE[dtype])


def _leaves(terms: Sequence[Any]) -> Iterator[tuple[Any, int]]:
  """Yields the nearest terms of a sum: each one's value, or None, and sign."""
  queue = [(x, 1) for x in terms]
  for index, (x, sign) in enumerate(queue):
    op = _origin(x).op
    value = None if op.type in _SUMS else _value(x)
    inner: list[tuple[Any, int]] = []
    if value is None and index < _MAX_NODES:
      if op.type in _SUMS:
        inner = [(term, sign) for term in op.inputs]
        if op.type in ("Neg", "Sub"):
          inner[-1] = (inner[-1][0], -sign)
      elif op.type in _PRODUCTS:
        left, right = op.inputs
        if _is_one(right):
          inner = [(left, sign)]
        elif op.type == "Mul" and _is_one(left):
          inner = [(right, sign)]
    queue.extend(inner)
    if not inner:
      yield value, sign


def _is_one(x: Any) -> bool:
  value = _value(x)
  return value is not None and bool(np.all(value == 1))


def _origin(x: Any) -> Any:
  """Returns the tensor that an optimizer finds behind `x`."""
  for _ in range(_MAX_NODES):
    op = x.op
    kind = op.type
    if kind in _TRANSPARENT or (
        kind in _REDUCTIONS and _has_size_of(x, op.inputs[0])
    ):
      x = op.inputs[0]
    elif kind in _CALLS:
      # Not `graph`, which would import the body of a loaded function.
      function = op.graph._get_function(op.get_attr("f").name)  # pylint: disable=protected-access
      outputs = getattr(getattr(function, "_cached_graph", None), "outputs", ())
      if x.value_index >= len(outputs):
        break
      x = outputs[x.value_index]
    elif kind == "Placeholder":
      captures = getattr(op.graph, "captures", ())
      outer = next((outer for outer, inner in captures if inner is x), None)
      if not isinstance(outer, _Symbolic):
        break
      x = outer
    else:
      break
  return x


def _has_size_of(x: Any, y: Any) -> bool:
  size = x.shape.num_elements()
  return size is not None and size == y.shape.num_elements()


def _operand_value(x: Any, dtype: Any) -> Any:
  """Returns the values of an operand that is a constant of `dtype`, or None."""
  if isinstance(x, _Symbolic):
    return _value(x) if x.dtype == dtype else None
  if isinstance(x, ops.EagerTensor):
    if x.dtype != dtype or x.shape.num_elements() > _MAX_ELEMENTS:
      return None
    return tensor_util.constant_value(x)  # None if it is on several devices.
  # There anything but a Python number has a say in the dtype of the result.
  if ops.is_auto_dtype_conversion_enabled() and type(x) not in (int, float):  # pylint: disable=unidiomatic-typecheck
    return None
  if not all(
      isinstance(part, (numbers.Number, np.generic, np.ndarray))
      for part in nest.flatten(x)
  ):
    return None
  value = np.asarray(x)
  kinds = "iufc" if dtype.is_complex else "iuf"
  if value.dtype.kind not in kinds or value.size > _MAX_ELEMENTS:
    return None
  with np.errstate(all="ignore"):
    return value.astype(dtype.as_numpy_dtype)


def _value(x: Any, depth: int = _MAX_DEPTH) -> Any:
  """Returns the values that a constant holds, in any shape, or else None."""
  # `constant_value` does no arithmetic, expands a `Fill`, and forbids feeding.
  x = _origin(x)
  op = x.op
  kind = op.type
  if kind == "Const":
    is_number = x.dtype in _TOLERANCE or x.dtype in (dtypes.int32, dtypes.int64)
    if not is_number or x.shape.num_elements() > _MAX_ELEMENTS:
      return None
    return tensor_util.MakeNdarray(op.get_attr("value"))
  if not depth or x.dtype not in _TOLERANCE:
    return None
  if kind == "OnesLike":
    return np.ones((), x.dtype.as_numpy_dtype)
  if kind in ("BroadcastTo", "Fill", "Tile"):
    return _value(op.inputs[1 if kind == "Fill" else 0], depth - 1)
  if kind not in _ARITHMETIC:
    return None
  values = []
  for operand in op.inputs:
    value = _value(operand, depth - 1)
    if value is None or (np.iscomplexobj(value) and not x.dtype.is_complex):
      return None
    values.append(np.ravel(value))
  if len({value.size for value in values} - {1}) > 1:
    return None
  with np.errstate(all="ignore"):
    return _ARITHMETIC[kind](*values).astype(x.dtype.as_numpy_dtype)
