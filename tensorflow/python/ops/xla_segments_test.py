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
"""Tests the sorted segment ops under XLA."""

from tensorflow.python.eager import backprop
from tensorflow.python.eager import def_function
from tensorflow.python.framework import tensor_spec
from tensorflow.python.framework import xla_lowering
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import cond
from tensorflow.python.ops import custom_gradient
from tensorflow.python.ops import map_fn
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import xla_lowering_test_util as util
from tensorflow.python.platform import test


class XlaSegmentsTest(util.TestCase):
  def test_like_the_kernel(self):
    def reduce(x, ids):
      return math_ops.segment_mean(x, ids), math_ops.segment_max(x, ids)

    # There are more segments than rows.
    self.assertLikeKernel(reduce, util.normal(4, 2), [1, 1, 2, 6], wrt=[0])

  def test_unsorted_ids(self):
    message = "segment_ids_must_be_sorted"
    self.assertRefused(message, math_ops.segment_sum, [1.0, 2.0], [1, 0])

  def test_only_ids_from_an_argument_count_as_recompiled(self):
    def recompiled(ids):
      total = def_function.function(
          lambda x: math_ops.segment_sum(x, ids(x)),
          input_signature=[tensor_spec.TensorSpec([None], "int32")],
          jit_compile=True,
      )
      with xla_lowering.recompiled_ops() as found:
        total(fixed)
      return found

    fixed = math_ops.range(200)
    self.assertEqual(recompiled(lambda x: x // 2), ["SegmentSum"])
    self.assertEmpty(recompiled(lambda x: fixed))
    self.assertEmpty(recompiled(lambda x: math_ops.range(array_ops.size(x))))

  def test_ids_are_followed_through_calls(self):
    def nested(body, x):
      return def_function.function(body)(x)

    def compiled(body, x):
      return def_function.function(body, jit_compile=True)(x)

    def branch(body, x):
      return cond.cond(x[0] > 0, lambda: body(x), lambda: body(-x))

    def loop(body, x):
      return map_fn.map_fn(body, x[None])[0]

    def recompiled(call, ids):
      def gradient(x):
        made = ids(x)
        with backprop.GradientTape() as tape:
          tape.watch(x)
          y = call(lambda x: math_ops.segment_mean(x, made), x)
        return y if call is loop else tape.gradient(y, x)

      with xla_lowering.recompiled_ops() as found:
        def_function.function(gradient, jit_compile=True)(array_ops.ones([2]))
      return found

    fixed = math_ops.range(2)
    for call in nested, compiled, branch, loop:
      self.assertEmpty(recompiled(call, lambda x: fixed), call)
      found = recompiled(call, lambda x: math_ops.cast(x, "int32"))
      self.assertIn("SegmentMean", found, call)

  def test_ids_as_an_argument_of_a_compiled_callee(self):
    @custom_gradient.custom_gradient
    def pair(x):
      return (x + 1.0, fixed + 0), lambda dx, _: dx

    def recompiled(body):
      with xla_lowering.recompiled_ops() as found:
        def_function.function(body, jit_compile=True)(array_ops.ones([2]))
      return found

    fixed = math_ops.range(2)
    mean = def_function.function(math_ops.segment_mean, jit_compile=True)
    self.assertEmpty(recompiled(lambda x: mean(x, fixed)))
    self.assertEmpty(recompiled(lambda x: mean(*pair(x))))
    # By now the callee has been traced and lowered.
    found = recompiled(lambda x: mean(x, math_ops.cast(x, "int32")))
    self.assertEqual(found, ["SegmentMean"])


if __name__ == "__main__":
  test.main()
