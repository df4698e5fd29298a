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
"""Tests the gradient of `matrix_set_diag` under XLA, for unknown sizes."""

from absl.testing import parameterized

from tensorflow.python.ops import array_ops
from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.platform import test


class SetDiagGradUnderXlaTest(util.TestCase):
  @parameterized.parameters(0, 1)
  def test_gradient(self, k):
    self.assertLikeEager(
      util.with_gradient(lambda x, d: array_ops.matrix_set_diag(x, d, k=k)),
      [util.uniform(5, 3, 4), util.uniform(5, 3)],
      [util.uniform(3, 2, 6), util.uniform(3, 2)],
    )


if __name__ == "__main__":
  test.main()
