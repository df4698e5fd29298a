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
"""Tests `ctc_loss` with sparse labels under XLA."""

from tensorflow.python.ops import ctc_ops
from tensorflow.python.ops import sparse_ops
from tensorflow.python.ops import xla_lowering_test_util as util
from tensorflow.python.platform import test


class XlaCtcLossTest(util.TestCase):
  def test_like_the_kernel(self):
    def loss(logits, labels, durations):
      labels = sparse_ops.from_dense(labels)
      return ctc_ops.ctc_loss_v3(labels, logits, None, durations, blank_index=0)

    labels = [[1, 1, 3], [2, 0, 0]]
    self.assertLikeKernel(loss, util.normal(6, 2, 4), labels, [6, 4], wrt=[0])


if __name__ == "__main__":
  test.main()
