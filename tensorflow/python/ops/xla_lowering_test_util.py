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
"""Compares a function under XLA with the kernels that run it eagerly."""

from __future__ import annotations

import itertools
from typing import Any, Callable, Iterator, Sequence

import numpy as np

from tensorflow.python.eager import backprop
from tensorflow.python.eager import def_function
from tensorflow.python.framework import dtypes
from tensorflow.python.framework import errors
from tensorflow.python.framework import ops
from tensorflow.python.framework import tensor_spec
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import random_ops
from tensorflow.python.ops import standard_ops  # pylint: disable=unused-import  # noqa: F401
from tensorflow.python.platform import test
from tensorflow.python.util import nest

_Function = Callable[..., Any]
_TOLERANCES = {dtypes.float16: 5e-3, dtypes.bfloat16: 4e-2}


def normal(*shape: int) -> Any:
  """Returns float32 values that depend only on the shape."""
  return np.random.RandomState(shape).standard_normal(shape).astype(np.float32)


def values(random: Any, shape: Sequence[int], dtype: Any) -> Any:
  """Returns a random tensor of any numeric dtype."""
  dtype = dtypes.as_dtype(dtype)
  if dtype.is_integer:
    result = random.randint(0 if dtype.is_unsigned else -20, 20, shape)
  else:
    real, imaginary = random.standard_normal((2, *shape))
    result = real + 1j * imaginary if dtype.is_complex else real
  return ops.convert_to_tensor(np.asarray(result).astype(dtype.as_numpy_dtype))


def compiled(fn: _Function, signature: Any = None) -> _Function:
  return def_function.function(
      lambda *args: fn(*args), signature, autograph=False, jit_compile=True  # pylint: disable=unnecessary-lambda
  )


def with_gradients(fn: _Function, wrt: Sequence[int]) -> _Function:
  """Makes `fn` also return gradients, for unequal weights on its results."""

  def wrapped(*args: Any) -> list[Any]:
    sources = [args[i] for i in wrt]
    with backprop.GradientTape() as tape:
      tape.watch(sources)
      results = nest.flatten(fn(*args))
    targets = [y for y in results if y.dtype.is_floating]
    # With a term from an argument, they are no constants for XLA to fold.
    zero = math_ops.count_nonzero(math_ops.is_nan(sources[0]), dtype="int32")
    weights = []
    for y in targets:
      pattern = (math_ops.range(array_ops.size(y)) + zero) * 5 % 7 - 2
      pattern = array_ops.reshape(pattern, array_ops.shape(y))
      weights.append(math_ops.cast(pattern, y.dtype))
    gradients = tape.gradient(targets, sources, weights)
    return results + [ops.convert_to_tensor(g) for g in gradients]

  return wrapped


def _hide(x: Any) -> Any:
  """Returns `x`, which XLA then cannot take as a constant."""
  always = random_ops.random_uniform([]) < 2
  return array_ops.where_v2(always, x, array_ops.zeros_like(x))


class TestCase(test.TestCase):
  """Assertions on a function and its arguments."""

  def cases(self, count: int, *choices: Sequence[Any]) -> Iterator[Any]:
    """Yields a seeded generator and one of each choice, all in their turn."""
    random = np.random.RandomState(0)

    def turns(options: Sequence[Any]) -> Iterator[Any]:
      while True:
        yield from (options[i] for i in random.permutation(len(options)))

    for chosen in itertools.islice(zip(*map(turns, choices)), count):
      print("Case:", *chosen)  # The last one tells which has failed.
      yield random, *chosen

  def assertLikeKernel(
      self,
      fn: _Function,
      *args: Any,
      wrt: Sequence[int] = (),
      static: bool = False,
      tolerance: float | None = None,
  ) -> None:
    """Compares results, and gradients in the arguments that `wrt` numbers."""
    tensors = [ops.convert_to_tensor(x) for x in args]
    fn = with_gradients(fn, wrt) if wrt else fn
    signature = [
        tensor_spec.TensorSpec(x.shape if static else [None] * x.ndim, x.dtype)
        for x in tensors
    ]
    expected = nest.flatten(fn(*tensors))

    def at_run_time(*args: Any) -> Any:
      # So that it fails if XLA would compile anew for each value.
      return fn(*(_hide(x) if i in wrt else x for i, x in enumerate(args)))

    actual = nest.flatten(compiled(at_run_time, signature)(*tensors))
    self.assertEqual(
        [(x.dtype, x.shape) for x in actual],
        [(x.dtype, x.shape) for x in expected],
    )
    for x, y in zip(actual, expected):
      if x.dtype.is_integer or tolerance == 0:
        self.assertAllEqual(x, y)
        continue
      bound = tolerance or _TOLERANCES.get(x.dtype, 1e-5)
      x, y = x.numpy().astype(np.complex128), y.numpy().astype(np.complex128)
      scale = np.abs(y[np.isfinite(y)]).max(initial=1e-3)
      np.testing.assert_allclose(x, y, rtol=0, atol=bound * scale)

  def assertRefused(self, message: str, fn: _Function, *args: Any) -> None:
    """Expects an error from the kernel, and one with `message` under XLA."""
    tensors = [ops.convert_to_tensor(x) for x in args]
    with self.assertRaises(errors.OpError):
      fn(*tensors)
    with self.assertRaisesRegex((errors.OpError, ValueError), message):
      compiled(fn)(*tensors)
