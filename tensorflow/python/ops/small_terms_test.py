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
"""Tests that the epsilon of a sum survives Grappler and XLA."""

from absl.testing import parameterized
import numpy as np

from tensorflow.python.distribute.parallel_device import parallel_device
from tensorflow.python.framework import constant_op
from tensorflow.python.framework import dtypes
from tensorflow.python.framework import ops
from tensorflow.python.framework import tensor_spec
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import cond
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import nn_ops
from tensorflow.python.ops import values_test_util as util
from tensorflow.python.platform import test

_ONES = np.ones([2, 2], np.float32)


def _orders(eps):
  return {
      "last": lambda p: 1.0 - p + eps,
      "first": lambda p: eps + (1.0 - p),
      "negated": lambda p: -p + 1.0 + eps,
      "subtracted": lambda p: p - 1.0 - eps,
      "minuend": lambda p: eps - (p - 1.0),
      "negated sum": lambda p: -(p - 1.0) + eps,
      "functions": lambda p: math_ops.add(math_ops.subtract(p, 1.0), eps),
      "twice": lambda p: 1.0 - p + eps + eps,
  }


def _cross_entropy(p):
  return -math_ops.log(1.0 - p + 1e-8)


class SmallTermsTest(util.TestCase):

  @parameterized.parameters(
      (dtypes.float32, 1e-8),
      (dtypes.float32, 1e-7),  # Folding makes this one 19% too large.
      (dtypes.float64, 1e-20),
      (dtypes.float16, 1e-4),
      (dtypes.bfloat16, 2**-20),
      (dtypes.complex64, 1e-8),
  )
  def test_orders_of_the_terms(self, dtype, eps):
    self.assertKeepValues(_orders(eps), _ONES.astype(dtype.as_numpy_dtype))

  def test_constants_that_are_tensors(self):
    one, eps = constant_op.constant(1.0), constant_op.constant(1e-8)
    cases = {
        "captured": lambda p: one - p + eps,
        "subtracted": lambda p: p - one - eps,
        "ones_like": lambda p: array_ops.ones_like(p) - p + 1e-8,
        "fill": lambda p: 1.0 - p + array_ops.fill(array_ops.shape(p), 1e-8),
        "cast": lambda p: 1.0 - p + math_ops.cast(np.float64(1e-8), p.dtype),
        "computed": lambda p: 1.0 - p + constant_op.constant(1e-4) ** 2,
        "array": lambda p: p - 1.0 - np.array([1e-8, 0.5]),
        "list": lambda p: p - 1.0 - [0.0, 1e-8],
        "large": lambda p: 1e6 - p * 1e6 + 0.01,
    }
    self.assertKeepValues(cases, _ONES)

  def test_other_sums(self):
    eps = np.float32(1e-8) * _ONES
    cases = {
        "add_n": lambda p: math_ops.add_n([1.0 - p, eps]),
        "three": lambda p: math_ops.add_n([_ONES, -p, eps]),
        "bias": lambda p: nn_ops.bias_add(1.0 - p, [1e-8, 2e-8]),
        "channels first": lambda p: nn_ops.bias_add(
            1.0 - p[..., None], [1e-8, 2e-8], "NCW"
        ),
        "after bias": lambda p: nn_ops.bias_add(p, [-1.0, -1.0]) + 1e-8,
        "difference": lambda p: math_ops.reduce_max(p) - p + 1e-8,
        "longer": lambda p: math_ops.log(p) + (1.0 - p) + 1e-8,
    }
    self.assertKeepValues(cases, _ONES)

  def test_ops_between_the_sums(self):
    complement = util.function(lambda p: 1.0 - p)

    def in_a_branch(p):
      eps = constant_op.constant(1e-8)
      return cond.cond(p[0, 0] > 0, lambda: 1.0 - p + eps, lambda: p)

    cases = {
        "identity": lambda p: array_ops.identity(1.0 - p) + 1e-8,
        "stopped": lambda p: array_ops.stop_gradient(1.0 - p) + 1e-8,
        "reshape": lambda p: array_ops.reshape(1.0 - p, [-1]) + 1e-8,
        "new axis": lambda p: (1.0 - p)[..., None] + 1e-8,
        "times one": lambda p: 1.0 * (1.0 - p) + 1e-8,
        "sum of one": lambda p: math_ops.reduce_sum(1.0 - p[:1, :1]) + 1e-8,
        "call": lambda p: complement(p) + 1e-8,
        "dropped function": lambda p: util.function(lambda p: 1 - p)(p) + 1e-8,
        "branch": in_a_branch,
    }
    self.assertKeepValues(cases, _ONES)

  def test_gradients(self):
    cases = {
        "first": util.gradient(_cross_entropy),
        "second": util.gradient(util.gradient(_cross_entropy)),
        "of a function": util.gradient(util.function(_cross_entropy)),
    }
    self.assertKeepValues(cases, np.float32([0.0, 0.5, 1.0]))

  @parameterized.parameters(False, True)
  def test_any_shape_and_any_value(self, xla):
    traced = util.function(lambda p: 1.0 - p + 1e-8, xla).get_concrete_function(
        tensor_spec.TensorSpec(None)
    )
    for p in (1.0, [], [[1.0, np.nan, np.inf, -np.inf]]):
      p = np.float32(p)
      self.assertAllEqual(
          traced(ops.convert_to_tensor(p)),
          np.float32(1) - p + np.float32(1e-8),
      )

  def test_other_graphs_get_no_node(self):
    cases = {
        "one constant": lambda p: p + 1e-8,
        "no loss": lambda p: 1.0 - p + 1e-3,
        "exact": lambda p: p + 4096.0 + 1.0,
        "zero": lambda p: 1.0 - p + 0.0,
        "lost eagerly too": lambda p: p + 1e-8 + 1.0,
        "after a root": lambda p: math_ops.sqrt(1.0 - p) + 1e-8,
        "scaled": lambda p: 2.0 * (1.0 - p) + 1e-8,
        "reduced": lambda p: math_ops.reduce_sum(1.0 - p) + 1e-8,
        "no difference": lambda p: p + p * p + 1e-8,
        "infinite": lambda p: p - np.inf + 0.1,
        "all constant": lambda p: constant_op.constant(2.0) - 1.0 + 1e-8,
        "integers": lambda p: math_ops.cast(p, dtypes.int32) + 2**30 + 1,
        "add_n": lambda p: math_ops.add_n([p, 1.0 - p, _ONES]),
        "bias": lambda p: nn_ops.bias_add(p @ p, [1e-8, 1.0]),
    }
    self.assertKeepGraphs(cases, _ONES)

  def test_operand_that_has_no_single_value(self):
    # A sharded `DTensor` has none either, but needs devices of its own.
    device = parallel_device.ParallelDevice(["CPU:0", "CPU:0"])
    terms = device.pack([array_ops.ones(200), array_ops.zeros(200)])
    with device:
      sums = util.function(lambda p: p - 1.0 - terms)(terms)
    self.assertAllEqual(device.unpack(sums), np.full([2, 200], -1))

  def test_wrong_operands_still_raise(self):
    wide = constant_op.constant(1e-20, dtypes.float64)
    with self.assertRaisesRegex(TypeError, "float64"):
      util.op_types(lambda p: 1.0 - p - wide, _ONES)
    with self.assertRaisesRegex(ValueError, "must be equal"):
      util.op_types(lambda p: nn_ops.bias_add(1.0 - p, [1e-8]), _ONES)


if __name__ == "__main__":
  test.main()
