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
"""Tests where a lowering is applied, with the simplest one."""

from tensorflow.python.eager import def_function
from tensorflow.python.framework import constant_op
from tensorflow.python.framework import tensor_spec
from tensorflow.python.module import module
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import cond
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import while_loop
from tensorflow.python.ops import xla_lowering_test_util as util
from tensorflow.python.platform import test
from tensorflow.python.saved_model import load
from tensorflow.python.saved_model import save


class XlaLoweringTest(util.TestCase):
  def test_in_control_flow(self):
    def fn(x):
      def body(i, x):
        return i + 1, cond.cond(i > 0, lambda: self.double(x), lambda: x + 1)

      return while_loop.while_loop(lambda i, _: i < 3, body, (0, x))[1]

    self.assertLikeKernel(fn, util.normal(3))

  def test_callee_keeps_the_op_whichever_call_is_first(self):
    x = constant_op.constant([1.0])
    for compiled_first in True, False:
      plain = def_function.function(lambda x: self.double(x))  # pylint: disable=unnecessary-lambda
      calls = [plain, util.compiled(plain)]
      for call in reversed(calls) if compiled_first else calls:
        self.assertAllEqual(call(x), [2.0])
      self.assertEqual(plain.experimental_get_tracing_count(), 1)
      nodes = plain.get_concrete_function(x).function_def.node_def
      self.assertIn("GuaranteeConst", [node.op for node in nodes])

  def test_compiled_callee_of_a_plain_function(self):
    plain = def_function.function(lambda x: util.compiled(self.double)(x) + 1)
    self.assertAllEqual(plain(constant_op.constant([1.0])), [3.0])

  def test_op_with_the_name_of_an_argument(self):
    def fn(x):
      return array_ops.guarantee_const(math_ops.negative(x), name="x")

    self.assertLikeKernel(fn, util.normal(3))

  def test_saved_with_and_without_xla(self):
    root, spec = module.Module(), [tensor_spec.TensorSpec([None])]
    root.plain = def_function.function(self.double, spec)
    root.compiled = def_function.function(self.double, spec, jit_compile=True)
    save.save(root, self.get_temp_dir())
    loaded, x = load.load(self.get_temp_dir()), constant_op.constant([1.0])
    self.assertAllEqual(util.compiled(loaded.plain)(x), [2.0])
    self.assertAllEqual(loaded.compiled(x), [2.0])
    graph = loaded.compiled.get_concrete_function(x).graph.as_graph_def()
    self.assertIn("GuaranteeConst", str(graph))

  def double(self, x):
    return array_ops.guarantee_const(x) * 2


if __name__ == "__main__":
  test.main()
