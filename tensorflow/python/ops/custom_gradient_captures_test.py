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
"""Tests for custom gradients that use outer tensors in a loop or a branch."""

from absl.testing import parameterized

from tensorflow.python.compat import v2_compat
from tensorflow.python.eager import backprop
from tensorflow.python.eager import def_function
from tensorflow.python.framework import constant_op
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import cond_v2
from tensorflow.python.ops import custom_gradient
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import variables
from tensorflow.python.ops import while_v2
from tensorflow.python.platform import test


def _loop(f, x):
  return while_v2.while_loop(
      lambda i, _: i < 2, lambda i, y: (i + 1, f(y)), (0, x),
      maximum_iterations=2)[1]


def _branch(f, x):
  return cond_v2.cond_v2(x[0] > 0, lambda: f(x), lambda: -x)


def _nested(f, x):
  return _loop(lambda y: _branch(lambda z: _loop(f, z), y), x)


class CustomGradientCapturesTest(test.TestCase, parameterized.TestCase):

  # Under XLA, a branch inside a loop cannot give a handle to its gradient.
  @parameterized.parameters(
      (_loop, "inside"), (_loop, "outside"), (_loop, "xla"),
      (_branch, "inside"), (_branch, "outside"), (_branch, "xla"),
      (_nested, "inside"), (_nested, "outside"))
  def test_recompute_grad(self, flow, tape):
    w = variables.Variable([0.5, 1.5])
    small = constant_op.constant([1.0, 2.0])
    large = array_ops.ones([500, 2]) / 500  # Too large to become a constant.

    def gradients(wrap):

      def forward(x):
        outer = x * 0 + 1.5
        return flow(wrap(lambda y: math_ops.tanh(
            y * w * small * outer * math_ops.reduce_sum(large, 0))), x)

      def step(x, forward):
        with backprop.GradientTape() as t:
          t.watch(x)
          y = forward(x)
        return t.gradient(y, [x, w])

      x = constant_op.constant([0.3, 0.1])
      if tape == "outside":
        return step(x, def_function.function(forward))
      return def_function.function(step, jit_compile=tape == "xla")(x, forward)

    self.assertAllClose(
        gradients(custom_gradient.recompute_grad), gradients(lambda f: f))

  @parameterized.parameters((_loop, 9.0), (_branch, 3.0))
  def test_gradient_reads_what_the_forward_pass_does_not(self, flow, expected):
    scale = variables.Variable(1.0, trainable=False)

    @custom_gradient.custom_gradient
    def scale_gradient(x):
      return array_ops.identity(x), lambda dy: dy * scale

    @def_function.function
    def gradient(x):
      with backprop.GradientTape() as tape:
        tape.watch(x)
        y = flow(scale_gradient, x)
      return tape.gradient(y, x)

    self.assertAllEqual(gradient(array_ops.ones([1])), [1.0])
    scale.assign(3.0)
    self.assertAllEqual(gradient(array_ops.ones([1])), [expected])


if __name__ == "__main__":
  v2_compat.enable_v2_behavior()
  test.main()
