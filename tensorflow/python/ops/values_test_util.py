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
"""Compares eager values with traced and compiled ones, many at a time."""

from __future__ import annotations

from typing import Any, Callable, Mapping

from absl.testing import parameterized
import numpy as np

from tensorflow.python.eager import backprop
from tensorflow.python.eager import def_function
from tensorflow.python.framework import ops
from tensorflow.python.platform import test

_Function = Callable[..., Any]


def function(fn: _Function, xla: bool = False) -> Any:
  return def_function.function(
      lambda *args: fn(*args), jit_compile=xla, autograph=False  # pylint: disable=unnecessary-lambda
  )


def gradient(fn: _Function, upstream: Any = None) -> _Function:
  """Returns the gradient of `fn`, a function of one tensor."""

  def differentiate(x: Any) -> Any:
    with backprop.GradientTape() as tape:
      tape.watch(x)
      y = fn(x)
    if upstream is None:
      return tape.gradient(y, x)
    return tape.gradient(y, x, ops.convert_to_tensor(upstream, y.dtype))

  return differentiate


def op_types(fn: _Function, *args: Any) -> list[str]:
  tensors = map(ops.convert_to_tensor, args)
  graph = function(fn).get_concrete_function(*tensors).graph
  return [op.type for op in graph.get_operations()]


class TestCase(test.TestCase, parameterized.TestCase):
  """Each case is a function of one tensor."""

  def assertKeepValues(
      self, cases: Mapping[str, _Function], x: Any, rtol: float = 1e-5
  ) -> None:
    """Checks that eager values are finite, and the others close to them."""

    def run(inputs: Mapping[str, Any]) -> dict[str, Any]:
      return {name: case(inputs[name]) for name, case in cases.items()}

    # An input for each, since an op with two readers is optimized less.
    inputs = {name: ops.convert_to_tensor(np.array(x)) for name in cases}
    expected = run(inputs)
    wrong = []
    for xla in (False, True):
      for name, actual in function(run, xla)(inputs).items():
        got, want = (
            y.numpy().astype(np.complex128) for y in (actual, expected[name])
        )
        self.assertTrue(np.isfinite(want).all(), name)
        self.assertEqual(actual.dtype, expected[name].dtype, name)
        self.assertEqual(got.shape, want.shape, name)
        if not np.allclose(got, want, rtol=rtol, atol=0):
          wrong.append(f"{name}, xla={xla}: {got}, not {want}")
    self.assertEqual(wrong, [])

  def assertKeepGraphs(self, cases: Mapping[str, _Function], x: Any) -> None:
    """Checks that no case gets a node that would hide a constant."""
    for name, case in cases.items():
      self.assertFalse({"Equal", "SelectV2"} & set(op_types(case, x)), name)
