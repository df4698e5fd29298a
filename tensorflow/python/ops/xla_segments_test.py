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
from tensorflow.python.ops import while_loop
from tensorflow.python.ops import xla_lowering_test_util as util
from tensorflow.python.platform import test


def _nested(body, x):
  return def_function.function(body)(x)


def _compiled(body, x):
  return def_function.function(body, jit_compile=True)(x)


def _branch(body, x):
  return cond.cond(x[0] > 0, lambda: body(x), lambda: body(-x))


def _loop(body, x):
  return map_fn.map_fn(body, x[None])[0]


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

  def recompiled(self, body):
    """Returns the reported ops, after checking them against XLA."""
    compiled = def_function.function(body, jit_compile=True)
    x = array_ops.ones([2])
    with xla_lowering.recompiled_ops() as found:
      compiled(x)
    hlo = compiled.experimental_get_compiler_ir(x)()
    # An argument that XLA takes as a constant is no parameter.
    self.assertEqual("entry_computation_layout={()" in hlo, bool(found))
    return found

  def test_ids_are_followed_through_calls(self):
    def gradient(call, op, ids):
      def body(x):
        made = ids(x)
        with backprop.GradientTape() as tape:
          tape.watch(x)
          y = call(lambda x: op(x, made), x)
        return y, tape.gradient(y, x)

      return body

    def fixed(_):
      return math_ops.range(2)

    def varying(x):
      return math_ops.cast(x, "int32")

    total, mean = math_ops.segment_sum, math_ops.segment_mean
    for call in _nested, _compiled, _branch, _loop:
      found = self.recompiled(gradient(call, mean, varying))
      self.assertIn("SegmentMean", found, call)
      self.assertEmpty(self.recompiled(gradient(call, total, fixed)), call)
      # A call hands the ids to the mean's gradient as one of its results.
      self.assertEqual(
          bool(self.recompiled(gradient(call, mean, fixed))),
          call in (_nested, _compiled),
      )

  def test_ids_as_one_of_several_results(self):
    mean = def_function.function(math_ops.segment_mean, jit_compile=True)

    def pair(x):
      return x + 1.0, math_ops.range(2)

    @custom_gradient.custom_gradient
    def with_gradient(x):
      return pair(x), lambda dx, _: dx

    def carried(x):
      return while_loop.while_loop(
          lambda x, _: x[0] < 3, lambda x, ids: (x + 1.0, ids), pair(x)
      )

    def recompiled(make, *args):
      return self.recompiled(lambda x: mean(*make(*args, x)))

    for make in pair, with_gradient, carried:
      self.assertEmpty(recompiled(make), make)
    # By now `mean` has been traced and lowered.
    for call in _nested, _compiled, _branch:
      self.assertEqual(recompiled(call, pair), ["SegmentMean"], call)


if __name__ == "__main__":
  test.main()
