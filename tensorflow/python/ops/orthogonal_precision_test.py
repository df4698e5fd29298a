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
"""Tests the orthogonal initializers in half precision."""

from tensorflow.python.compat import v2_compat
from tensorflow.python.framework import dtypes
from tensorflow.python.ops import init_ops
from tensorflow.python.ops import init_ops_v2
from tensorflow.python.ops import orthogonal_precision_test_util
from tensorflow.python.platform import test


class InitOpsV2Test(
  orthogonal_precision_test_util.OrthogonalPrecisionTests, test.TestCase
):
  module = init_ops_v2


class InitOpsTest(
  orthogonal_precision_test_util.OrthogonalPrecisionTests, test.TestCase
):
  module = init_ops

  def test_delta_orthogonal(self):
    initializer = init_ops.ConvolutionDeltaOrthogonal(seed=1)
    kernel = initializer((3, 4, 6), dtypes.bfloat16)
    self.assert_orthogonal(kernel[1], dtypes.bfloat16)

  def test_convolution_orthogonal(self):
    for rank in (1, 2, 3):
      make = self.case(f"ConvolutionOrthogonal{rank}D", seed=1)
      shape = (3,) * rank + (4, 4)
      initializer = make()
      kernel = initializer(shape, dtypes.bfloat16)
      self.assert_orthogonal(kernel, dtypes.bfloat16)
      self.assertEqual(initializer.dtype, dtypes.float32)
      self.assert_orthogonal(
        make(dtype=dtypes.bfloat16)(shape), dtypes.bfloat16
      )


if __name__ == "__main__":
  v2_compat.enable_v2_behavior()
  test.main()
