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
"""Sweeps initializers over the forms of a symbolic shape, and over modes."""

import numpy as np

from tensorflow.python.compat import v2_compat
from tensorflow.python.ops import init_ops
from tensorflow.python.ops import init_ops_v2
from tensorflow.python.ops import symbolic_shapes_test_util
from tensorflow.python.ops import variable_scope
from tensorflow.python.platform import test


class InitOpsV2Test(
    symbolic_shapes_test_util.StatelessSweepTests, test.TestCase
):
  module = init_ops_v2


class InitOpsTest(symbolic_shapes_test_util.SweepTests, test.TestCase):
  module = init_ops
  # XLA ignores the seeds of stateful ops.
  seeded_modes = ("function", "v1_graph")

  def partition(self, shape):
    info = variable_scope._PartitionInfo((2**16, 2**16, 4), (0, 0, 0))
    info._full_shape = shape  # The constructor takes no tensors.
    return (2, 3), {"partition_info": info}

  def test_uniform_unit_scaling_of_a_mixed_shape(self):
    self.skip_unless_ops_take_mixed_shapes()
    cases = [self.case("UniformUnitScaling", factor=1.4, seed=1)]
    for shape in [(3, 2, 5), (0, 2), (4,)]:
      self.assert_like_static("function", shape, cases, [self.mixed])

  def test_distributions_under_xla(self):
    self.skip_unless_ops_take_mixed_shapes()
    names = ("uniform", "truncated_normal", "untruncated_normal")
    cases = [self.scaling("fan_avg", name) for name in names]
    cases += [self.case("UniformUnitScaling", factor=2.0)]
    cases += [self.case(n) for n in ("RandomUniform", "TruncatedNormal")]
    shape = (200, 300)

    def draw(dims):
      shapes = shape, self.mixed(dims, shape)
      return [[make()(s) for s in shapes] for make in cases]

    for static, symbolic in self.run_in("xla", draw, shape):
      self.assertAllClose(symbolic.std(), static.std(), rtol=0.03)

  def test_orthogonality_under_xla(self):
    wide = self.run_in("xla", init_ops.Orthogonal(gain=2.0), (3, 5))
    self.assertAllClose(wide @ wide.T, 4 * np.eye(3), atol=1e-5)


if __name__ == "__main__":
  v2_compat.enable_v2_behavior()
  test.main()
