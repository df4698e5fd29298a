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
"""Tests convolution initializers on symbolic numbers of filters."""

import itertools

import numpy as np

from tensorflow.python.compat import v2_compat
from tensorflow.python.framework import dtypes
from tensorflow.python.framework import errors
from tensorflow.python.ops import init_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import symbolic_shapes_test_util
from tensorflow.python.platform import test


class SymbolicFiltersTest(
    symbolic_shapes_test_util.ComparisonTests, test.TestCase
):
  module = init_ops

  def test_convolution_orthogonal_with_symbolic_filters(self):
    def filters(dims, shape):
      return [*shape[:-2], dims[-2], math_ops.cast(dims[-1], dtypes.int64)]

    for rank, size in [(1, 1), (1, 3), (2, 3), (3, 3)]:
      cases = [self.case(f"ConvolutionOrthogonal{rank}D", gain=2.0, seed=1)]
      shape = (size,) * rank + (2, 3)
      self.assert_like_static("v1_graph", shape, cases, [filters])

  def test_delta_orthogonal(self):
    cases = [self.case("ConvolutionDeltaOrthogonal", gain=2.0, seed=1)]
    for shape in [(3, 2, 4), (3, 4, 2, 4), (1, 2, 3, 4, 4)]:
      self.assert_like_static("function", shape, cases, self.forms)

  def test_convolution_orthogonal_under_xla(self):
    def draw(dims):
      return init_ops.ConvolutionOrthogonal1D()([2, dims[0], dims[1]])

    kernel = self.run_in("xla", draw, (2, 3))
    self.assertAllClose(sum(k @ k.T for k in kernel), np.eye(2), atol=1e-5)

  def test_more_inputs_than_outputs_fail_when_run(self):
    for mode, make in itertools.product(
        self.modes[:2],
        [init_ops.ConvolutionOrthogonal1D, init_ops.ConvolutionDeltaOrthogonal],
    ):
      with self.assertRaises(errors.InvalidArgumentError):
        self.run_in(mode, lambda d, f=make: f()([1, d[0], d[1]]), (3, 2))

  def test_convolution_orthogonal_needs_a_static_kernel_size(self):
    for rank in (1, 2, 3):
      initializer = self.case(f"ConvolutionOrthogonal{rank}D")()
      with self.assertRaisesRegex(TypeError, "dimension 0.*Python int"):
        self.run_in("function", initializer, (3,) * rank + (2, 3))


if __name__ == "__main__":
  v2_compat.enable_v2_behavior()
  test.main()
