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
"""Tests initializers on symbolic shapes against the same static shapes."""

import numpy as np

from tensorflow.python.compat import v2_compat
from tensorflow.python.framework import errors
from tensorflow.python.ops import init_ops
from tensorflow.python.ops import init_ops_v2
from tensorflow.python.ops import symbolic_shapes_test_util
from tensorflow.python.ops import variable_scope
from tensorflow.python.platform import test


class InitOpsV2Test(
    symbolic_shapes_test_util.SymbolicShapeTests, test.TestCase
):
  module = init_ops_v2


class InitOpsTest(symbolic_shapes_test_util.SymbolicShapeTests, test.TestCase):
  module = init_ops
  # XLA ignores the seeds of stateful ops.
  seeded_modes = ("function", "v1_graph")

  def test_uniform_unit_scaling(self):
    cases = [self.case("UniformUnitScaling", factor=1.4, seed=1)]
    for shape in [(3, 2, 5), (0, 2), (4,)]:
      self.assert_like_static("function", shape, cases, self.forms[1:])

  def test_constant_repeats_its_last_value(self):
    cases = [self.case("Constant", value=[1.0, 2.0])]
    for mode in self.modes:
      self.assert_like_static(mode, (2, 3), cases, [self.mixed])

  def test_constant_verifies_its_shape(self):
    constant = init_ops.Constant(np.ones((2, 3)), verify_shape=True)
    for mode in self.modes:
      self.assertAllEqual(self.run_in(mode, constant, (2, 3)), np.ones((2, 3)))
      with self.assertRaises(errors.InvalidArgumentError):
        self.run_in(mode, constant, (3, 2))

  def test_symbolic_slice_of_a_partitioned_variable(self):
    info = variable_scope._PartitionInfo((6, 3), (1, 0))
    self.skip_unless_ops_take_mixed_shapes()
    cases = [self.case("Identity"), self.case("GlorotUniform", seed=1)]

    def draw(dims):
      return [
          [make()(shape, partition_info=info) for make in cases]
          for shape in ((2, 3), self.mixed(dims, (2, 3)))
      ]

    self.assertAllEqual(*self.run_in("v1_graph", draw, (2, 3)))


if __name__ == "__main__":
  v2_compat.enable_v2_behavior()
  test.main()
