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
"""Tests forward-mode derivatives after one tensor has been passed twice."""

import math

from tensorflow.python.eager import def_function
from tensorflow.python.eager import forwardprop
from tensorflow.python.framework import constant_op
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.platform import test


def _derivative(fn):
  def differentiate(x):
    with forwardprop.ForwardAccumulator(x, array_ops.ones_like(x)) as forward:
      y = fn(x)
    return forward.jvp(y)

  return differentiate


def _cubed_sine(x):
  s = math_ops.sin(x)
  return s * s * s


class RepeatedTangentsTest(test.TestCase):

  def test_second_derivative(self):
    s, c = math.sin(0.7), math.cos(0.7)
    second = _derivative(_derivative(_cubed_sine))
    expected = 6 * s * c * c - 3 * s**3
    self.assertAllClose(second(constant_op.constant(0.7)), expected)

  def test_third_derivative(self):
    third = _derivative(_derivative(_derivative(lambda x: x * x * x * x)))
    self.assertAllClose(third(constant_op.constant(0.5)), 12.0)

  def test_first_derivative_of_a_function(self):
    product = def_function.function(lambda a, b: a * b, autograph=False)
    cube = _derivative(lambda x: product(product(x, x), x))
    self.assertAllClose(cube(constant_op.constant(2.0)), 12.0)

  def test_two_primals_with_one_tangent(self):
    product = def_function.function(lambda a, b: a * b, autograph=False)
    a, b, one, zero = map(constant_op.constant, (2.0, 3.0, 1.0, 0.0))
    for tangents, expected in (([one, one], 5.0), ([one, zero], 3.0)):
      with forwardprop.ForwardAccumulator([a, b], tangents) as forward:
        y = product(a, b)
      self.assertAllClose(forward.jvp(y), expected)


if __name__ == "__main__":
  test.main()
