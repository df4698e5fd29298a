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
"""What several of the lowerings in `xla_lowering` are written with."""

from __future__ import annotations

from typing import Any, Callable

from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python.framework import dtypes
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import array_ops_stack
from tensorflow.python.ops import check_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import while_v2
from tensorflow.python.util import nest

_UNROLLED_STEPS = 8


def sizes(x: Any, rank: int) -> list[Any]:
  """Returns the dimensions of `x`. Compilation fails at any other rank."""
  shape = array_ops.shape(x, out_type=dtypes.int32)
  return array_ops_stack.unstack(shape, rank)


def to_float(x: Any) -> Any:
  return math_ops.cast(x, dtypes.float32)


def to_int(x: Any) -> Any:
  return math_ops.cast(x, dtypes.int32)


def widen(x: Any) -> Any:
  """Returns `x` in a dtype that is fit for long sums."""
  return to_float(x) if x.dtype in (dtypes.float16, dtypes.bfloat16) else x


def keep(mask: Any, x: Any) -> Any:
  """Returns `x` where `mask` holds and zero elsewhere, even for a NaN."""
  return array_ops.where_v2(mask, x, array_ops.zeros([], x.dtype))


def clamp(x: Any, size: Any) -> Any:
  """Returns the nearest position on an axis of that size."""
  last = math_ops.cast(size - 1, x.dtype)
  return math_ops.maximum(math_ops.minimum(x, last), 0)


def as_rows(vector: Any, like: Any) -> Any:
  """Reshapes a vector, so that each element broadcasts over a row of `like`."""
  ones = array_ops.ones_like(array_ops.shape(like)[1:])
  shape = array_ops.concat([array_ops.shape(vector), ones], 0)
  return array_ops.reshape(vector, shape)


def first_rows(count: Any, *tensors: Any) -> tuple[Any, ...]:
  """Cuts tensors to a number of rows that is only known when they are run."""
  return tuple(xla.set_dynamic_dimension_size(x, 0, count) for x in tensors)


def select_rows(mask: Any, *tensors: Any) -> tuple[Any, ...]:
  """Returns the rows of tensors where `mask` holds, as `boolean_mask` does."""
  is_row, mask, *padded = padded_rows(mask, *tensors)
  mask &= is_row
  (bound,) = sizes(mask, 1)
  targets = array_ops.where_v2(mask, math_ops.cumsum(to_int(mask)) - 1, -1)
  rows = math_ops.unsorted_segment_sum(math_ops.range(bound), targets, bound)
  count = math_ops.reduce_sum(to_int(mask))
  return first_rows(count, *(array_ops.gather(x, rows) for x in padded))


def padded_rows(*tensors: Any) -> tuple[Any, ...]:
  """Undoes `first_rows`. Returns a mask of the real rows, then the tensors."""
  padded = [xla.remove_dynamic_dimension_size(x, 0) for x in tensors]
  rows = math_ops.range(array_ops.shape(padded[0])[0])
  return rows < array_ops.shape(tensors[0])[0], *padded


def require(condition: Any, message: str, size: Any) -> Any:
  """Returns `size`, or fails to compile. XLA would drop an assertion.

  Args:
    condition: A boolean tensor that is constant under XLA, and has to hold.
    message: It names the node that fails, with underscores for spaces.
    size: An integer tensor, which the result has to be computed from.
  """
  failures = to_int(~math_ops.reduce_all(condition))
  empty = array_ops.fill([failures], array_ops.zeros([], size.dtype))
  empty = check_ops.ensure_shape(empty, [0], name=message.replace(" ", "_"))
  return size + math_ops.reduce_sum(empty)


def image_size(size: Any) -> list[Any]:
  """Returns the height and width that an op is asked for."""
  size = require(size > 0, "output dimensions must be positive", size)
  return array_ops_stack.unstack(size, 2)


def stored(x: Any) -> Any:
  """Returns `x`, which XLA then computes once, and not again for each read."""
  return xla.optimization_barrier(x)[0]


def loop(step: Callable[[Any, Any], Any], count: Any, state: Any) -> Any:
  """Returns `state` after `state = step(i, state)` for `i` below `count`."""
  # Of unknown shapes, so that there is no invariant to break.
  flat = [
      array_ops.placeholder_with_default(x, None) for x in nest.flatten(state)
  ]

  def body(i: Any, *flat: Any) -> list[Any]:
    return [i + 1, *nest.flatten(step(i, nest.pack_sequence_as(state, flat)))]

  _, *flat = while_v2.while_loop(lambda i, *_: i < count, body, [0, *flat])
  return nest.pack_sequence_as(state, flat)


def fused_loop(step: Callable[[Any, Any], Any], count: Any, state: Any) -> Any:
  """Like `loop`, for few and cheap steps, which XLA makes in one pass.

  On a CPU that is ten times as fast as a reduction over a stack of the terms.

  Args:
    step: Takes the number of the step and the state, and returns the next one.
    count: A positive integer, or a tensor that is constant under XLA.
    state: A structure of tensors, whose shapes the steps keep.

  Returns:
    The last state.
  """
  rounds, rest = count // _UNROLLED_STEPS, count % _UNROLLED_STEPS

  def one_round(i: Any, state: Any) -> Any:
    for j in range(_UNROLLED_STEPS):
      state = step(i * _UNROLLED_STEPS + j, state)
    return state

  if not isinstance(count, int) or rounds:
    state = loop(one_round, rounds, state)
  if isinstance(count, int):
    for i in range(count - rest, count):
      state = step(i, state)
    return state
  for j in range(_UNROLLED_STEPS - 1):
    # The choice is constant, so XLA removes the steps that are too many.
    stepped = step(math_ops.minimum(count - rest + j, count - 1), state)
    pairs = zip(nest.flatten(stepped), nest.flatten(state))
    chosen = [array_ops.where_v2(j < rest, *pair) for pair in pairs]
    state = nest.pack_sequence_as(state, chosen)
  return state


# A position that is one rounding away from the kernel's can fall in another
# pixel or bin. The next three functions keep XLA to the kernel's roundings.


def rounded(x: Any) -> Any:
  """Returns `x`, whose computation is not merged with one that follows."""
  # LLVM sees through a test for NaN or for one value, and through a constant in
  # either branch. To double so small a number does no harm.
  return array_ops.where_v2(math_ops.abs(x) < 1e-35, x + x, x)


def product(a: Any, b: Any) -> Any:
  """Returns `a * b`, which is not fused with an addition that follows."""
  return rounded(a * b)


def quotient(a: Any, b: Any) -> Any:
  """Returns `a / b`, which is not turned into a product if `b` is constant."""
  return a / array_ops.where_v2(math_ops.is_nan(a), a, b)


def truncate(x: Any) -> Any:
  return array_ops.where_v2(x < 0, math_ops.ceil(x), math_ops.floor(x))


def round_half_away(x: Any) -> Any:
  """Rounds as C++ does. `tf.round` takes a half to the even neighbor."""
  whole = truncate(x)
  return whole + truncate(2 * (x - whole))
