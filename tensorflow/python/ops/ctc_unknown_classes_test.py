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
"""Tests `ctc_loss` for an unknown number of classes."""

from absl.testing import parameterized
import numpy as np

from tensorflow.python.ops import ctc_ops
from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.platform import test


class CtcUnknownClassesTest(util.TestCase):
  @parameterized.parameters((np.int32, True), (np.int64, False))
  def test_dense_labels(self, dtype, unique):
    labels = np.array([[0, 1, 1], [2, 0, 0]], dtype)

    def loss(logits):
      seen = ctc_ops.ctc_unique_labels(labels) if unique else None
      return ctc_ops.ctc_loss_v3(
        labels, logits, [3, 2], [5, 4], unique=seen, blank_index=-1
      )

    calls = [util.uniform(5, 2, 4)], [util.uniform(5, 2, 6)]
    self.assertLikeEager(util.with_gradient(loss), *calls, xla=False)


if __name__ == "__main__":
  test.main()
