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
"""Compares a function in eager mode with its trace for unknown dimensions."""

from __future__ import annotations

import functools
from typing import Any, Callable, Sequence

from absl.testing import parameterized
import numpy as np

from tensorflow.python.eager import backprop
from tensorflow.python.eager import def_function
from tensorflow.python.framework import errors
from tensorflow.python.framework import ops
from tensorflow.python.framework import tensor_spec
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import variables
from tensorflow.python.platform import test
from tensorflow.python.util import nest

_Function = Callable[..., Any]


def uniform(*shape: int, dtype: Any = np.float32) -> Any:
  """Returns values in [0, 1) that depend only on the shape."""
  real, imaginary = np.random.RandomState(shape).random_sample((2, *shape))
  is_complex = np.issubdtype(dtype, np.complexfloating)
  return (real + 1j * imaginary if is_complex else real).astype(dtype)


def with_gradient(fn: _Function) -> _Function:
  """Makes `fn` also return a gradient in its first argument."""

  def wrapped(x: Any, *args: Any) -> Any:
    with backprop.GradientTape() as tape:
      tape.watch(x)
      # Absolute values, since a decomposition is free to choose its signs.
      results = [math_ops.abs(y) for y in nest.flatten(fn(x, *args))]
      loss = sum(math_ops.reduce_sum(math_ops.sin(y)) for y in results)
    return results, ops.convert_to_tensor(tape.gradient(loss, x))

  return wrapped


def trace(
    fn: _Function, args: Sequence[Any], xla: bool = False, rank: bool = True
) -> Any:
  """Traces `fn` for arguments like `args`, of any size, or of any rank."""
  specs = [
      tensor_spec.TensorSpec([None] * x.shape.rank if rank else None, x.dtype)
      for x in map(ops.convert_to_tensor, args)
  ]
  function = def_function.function(
      lambda *args: fn(*args), jit_compile=xla, autograph=False  # pylint: disable=unnecessary-lambda
  )
  return function.get_concrete_function(*specs)


class TestCase(test.TestCase, parameterized.TestCase):
  """Each call is a sequence of arguments, and all go through one trace."""

  def assertLikeEager(
      self,
      fn: _Function,
      *calls: Sequence[Any],
      xla: bool = True,
      rank: bool = True,
  ) -> None:
    """Compares values and static shapes; under XLA only for the last call."""
    runs = [(False, calls), (True, calls[-1:])] if xla else [(False, calls)]
    for compiled, some_calls in runs:
      traced = trace(fn, calls[0], compiled, rank)
      for call in some_calls:
        args = [ops.convert_to_tensor(x) for x in call]
        expected, actual = nest.flatten(fn(*args)), nest.flatten(traced(*args))
        self.assertEqual(len(actual), len(expected))
        for i, shape in enumerate(nest.flatten(traced.output_shapes)):
          shape.assert_is_compatible_with(expected[i].shape)
          self.assertEqual(actual[i].dtype, expected[i].dtype)
          self.assertAllClose(actual[i], expected[i], rtol=1e-4, atol=1e-4)

  def assertTakesCaptured(self, fn: _Function, value: Any) -> None:
    """Passes `value` in a tensor, and in a variable, from outside the trace."""
    for x in ops.convert_to_tensor(value), variables.Variable(value):
      traced = trace(functools.partial(fn, x), [])
      self.assertAllClose(traced(), fn(value), rtol=1e-4, atol=1e-4)

  def assertFailsWhenRun(
      self, message: str, fn: _Function, *args: Any, rank: bool = True
  ) -> None:
    traced = trace(fn, args, rank=rank)
    with self.assertRaisesRegex(errors.InvalidArgumentError, message):
      traced(*map(ops.convert_to_tensor, args))
