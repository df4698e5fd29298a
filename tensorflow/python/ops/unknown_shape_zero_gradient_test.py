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
"""Tests the zero gradient of a variable whose shape is not fully known."""

from absl.testing import parameterized

from tensorflow.python.compat import v2_compat
from tensorflow.python.eager import backprop
from tensorflow.python.eager import def_function
from tensorflow.python.framework import constant_op
from tensorflow.python.framework import tensor_shape
from tensorflow.python.ops import cond_v2
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import variables
from tensorflow.python.platform import test


class UnknownShapeZeroGradientTest(test.TestCase, parameterized.TestCase):

  @parameterized.parameters(([None],), (None,))
  def test_branch_that_ignores_the_variable(self, shape):
    v = variables.Variable([1.0], shape=tensor_shape.TensorShape(shape))

    @def_function.function
    def gradient(use):
      with backprop.GradientTape() as tape:
        y = cond_v2.cond_v2(use, lambda: math_ops.reduce_sum(v * v), lambda: 0.)
      return tape.gradient(y, v)

    v.assign([1.0, 2.0])
    self.assertAllEqual(gradient(constant_op.constant(True)), [2.0, 4.0])
    self.assertAllEqual(gradient(constant_op.constant(False)), [0.0, 0.0])


if __name__ == "__main__":
  v2_compat.enable_v2_behavior()
  test.main()
