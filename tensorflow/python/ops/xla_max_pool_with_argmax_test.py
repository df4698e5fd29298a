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
"""Tests `max_pool_with_argmax` under XLA."""

from tensorflow.python.ops import nn_ops
from tensorflow.python.ops import xla_lowering_test_util as util
from tensorflow.python.platform import test


class XlaMaxPoolWithArgmaxTest(util.TestCase):
  def test_like_the_kernel(self):
    self.assertLikeKernel(
        lambda x: nn_ops.max_pool_with_argmax_v2(x, 2, 2, "SAME"),
        util.normal(2, 5, 7, 2).round(),  # With ties.
        wrt=[0],
    )


if __name__ == "__main__":
  test.main()
