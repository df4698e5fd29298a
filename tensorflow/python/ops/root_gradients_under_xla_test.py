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
"""Tests the gradients of roots and reciprocals under XLA."""

from absl.testing import parameterized
import numpy as np

from tensorflow.python.framework import ops
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import cond
from tensorflow.python.ops import gen_math_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import values_test_util as util
from tensorflow.python.platform import test

_OPS = {
    "sqrt": math_ops.sqrt,
    "rsqrt": math_ops.rsqrt,
    "reciprocal": math_ops.reciprocal,
    "inv": lambda x: gen_math_ops.inv(x=x),
}


def _masked(op):
  return lambda x: array_ops.where_v2(x > 0, op(x), array_ops.zeros_like(x))


class RootGradientsUnderXlaTest(util.TestCase):

  @parameterized.parameters(np.float16, np.float32, np.float64)
  def test_masked(self, dtype):
    cases = {name: util.gradient(_masked(op)) for name, op in _OPS.items()}
    self.assertKeepValues(cases, dtype([-1.0, 0.0, 4.0]))

  def test_complex(self):
    upstream = np.complex64([0, 1, 2 - 1j])
    cases = {name: util.gradient(op, upstream) for name, op in _OPS.items()}
    self.assertKeepValues(cases, np.complex64([0, 1 + 2j, -3j]))

  def test_cube_that_overflows(self):
    case = util.gradient(math_ops.rsqrt, [1e-3])
    self.assertKeepValues({"rsqrt": case}, np.float16([1e-4]), rtol=4e-3)

  def test_second_derivative_through_a_zero_gradient(self):
    cases = {
        name: util.gradient(util.gradient(lambda x, op=op: (op(x) - 1) ** 2))
        for name, op in _OPS.items()
    }
    self.assertKeepValues(cases, np.float32([1.0, 2.0]))

  def test_tape_outside_the_compiled_function(self):
    masked = _masked(math_ops.sqrt)

    def compiled(body):
      return util.gradient(util.function(body, xla=True))

    gradients = [
        compiled(masked),
        compiled(lambda x: cond.cond(x[2] > 0, lambda: masked(x), lambda: x)),
        util.function(compiled(masked)),
        util.function(compiled(util.function(masked))),
    ]
    x = ops.convert_to_tensor([-1.0, 0.0, 4.0])
    for gradient in gradients:
      self.assertAllEqual(gradient(x), [0.0, 0.0, 0.25])

  def test_a_gradient_that_is_not_zero_stays_as_it_is(self):
    gradient = util.function(util.gradient(math_ops.sqrt), xla=True)
    x = ops.convert_to_tensor([-1.0, 0.0])
    self.assertAllEqual(gradient(x), [np.nan, np.inf])

  def test_graphs_without_xla_get_no_node(self):
    cases = {name: util.gradient(op) for name, op in _OPS.items()}
    self.assertKeepGraphs(cases, np.float32([1.0]))


if __name__ == "__main__":
  test.main()
