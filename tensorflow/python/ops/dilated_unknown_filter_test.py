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
"""Tests dilated convolutions with filters of unknown size."""

from absl.testing import parameterized

from tensorflow.python.ops import nn_impl
from tensorflow.python.ops import nn_ops
from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.platform import test


class DilatedUnknownFilterTest(util.TestCase):
  @parameterized.parameters(
    (nn_ops.convolution_v2, 1), (nn_impl.depthwise_conv2d_v2, [1, 1, 1, 1])
  )
  def test_same_padding(self, convolve, strides):
    def fn(x, w):
      return convolve(x, w, strides, "SAME", dilations=[2, 3])

    self.assertLikeEager(
      util.with_gradient(fn),
      [util.uniform(2, 7, 8, 3), util.uniform(2, 3, 3, 4)],
      [util.uniform(1, 9, 6, 2), util.uniform(3, 2, 2, 1)],
    )


if __name__ == "__main__":
  test.main()
