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
"""Tests for keyword arguments of a function under `recompute_grad`."""

import types

from absl.testing import parameterized

from tensorflow.python.compat import v2_compat
from tensorflow.python.eager import backprop
from tensorflow.python.eager import def_function
from tensorflow.python.framework import constant_op
from tensorflow.python.ops import custom_gradient
from tensorflow.python.ops import variables
from tensorflow.python.platform import test

_MODES = (
    ("eager", lambda f: f),
    ("graph", def_function.function),
    ("xla", def_function.function(jit_compile=True)),
)


class RecomputeKeywordsTest(test.TestCase, parameterized.TestCase):

  def setUp(self):
    super().setUp()
    # If Keras is loaded, it may have asked to take these calls over.
    patcher = test.mock.patch.object(
        custom_gradient, "RECOMPUTE_HANDLERS", [], create=True)
    patcher.start()
    self.addCleanup(patcher.stop)

  @parameterized.named_parameters(*_MODES)
  def test_python_values_stay_as_they_are(self, compile_fn):
    w = variables.Variable(3.0)
    seen = []

    @custom_gradient.recompute_grad
    def f(x, training=False, mask=0, log=None):
      log.append((training, mask))
      return x * w * (w if training else 1.0)

    @compile_fn
    def gradient(x):
      with backprop.GradientTape() as tape:
        y = f(x, training=True, mask=None, log=seen)
      return tape.gradient(y, w)

    self.assertAllEqual(gradient(constant_op.constant(2.0)), 12.0)
    self.assertEqual(seen, [(True, None)] * 2)

  @parameterized.named_parameters(*_MODES)
  def test_containers_that_nest_cannot_rebuild(self, compile_fn):

    @custom_gradient.recompute_grad
    def f(x, frozen, unsortable):
      return x * frozen["scale"] * unsortable[1]

    @compile_fn
    def gradient(x):
      frozen = types.MappingProxyType({"scale": constant_op.constant(3.0)})
      with backprop.GradientTape() as tape:
        tape.watch(x)
        y = f(x, frozen=frozen, unsortable={1: 5.0, "a": 0})
      return tape.gradient(y, x)

    self.assertAllEqual(gradient(constant_op.constant(2.0)), 15.0)

  @parameterized.named_parameters(*_MODES)
  def test_tensors_and_variables_get_gradients(self, compile_fn):
    w = variables.Variable(7.0)

    @custom_gradient.recompute_grad
    def f(x, parts, weight):
      return x * parts["a"] * parts["b"][0] * parts["b"][1] * weight

    @compile_fn
    def gradients(x, a):
      with backprop.GradientTape() as tape:
        tape.watch([x, a])
        y = f(x, parts={"a": a, "b": (a, 5.0)}, weight=w)
      return tape.gradient(y, [x, a, w])

    x, a = constant_op.constant(2.0), constant_op.constant(3.0)
    self.assertAllEqual(gradients(x, a), [315.0, 420.0, 90.0])

  @parameterized.named_parameters(*_MODES)
  def test_method(self, compile_fn):

    class Power:
      w = variables.Variable(3.0)

      @custom_gradient.recompute_grad
      def apply(self, x, exponent=1):
        return x * self.w**exponent

    @compile_fn
    def gradient(x):
      with backprop.GradientTape() as tape:
        y = Power().apply(x, exponent=2) + Power().apply(x)
      return tape.gradient(y, Power.w)

    self.assertAllClose(gradient(constant_op.constant(2.0)), 14.0)


if __name__ == "__main__":
  v2_compat.enable_v2_behavior()
  test.main()
