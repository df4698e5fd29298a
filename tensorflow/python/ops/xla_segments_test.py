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


if __name__ == "__main__":
  test.main()
