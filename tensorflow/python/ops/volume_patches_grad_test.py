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
"""Tests the gradient of `extract_volume_patches` for unknown sizes."""

from absl.testing import parameterized

from tensorflow.python.ops import array_ops
from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.platform import test


class VolumePatchesGradTest(util.TestCase):
  @parameterized.parameters("SAME", "VALID")
  def test_gradient(self, padding):
    def patches(x):
      result = array_ops.extract_volume_patches(
        x, [1, 2, 1, 3, 1], [1, 1, 2, 2, 1], padding
      )
      return array_ops.reshape(result, [-1])

    self.assertLikeEager(
      util.with_gradient(patches),
      [util.uniform(2, 3, 4, 5, 1)],
      [util.uniform(1, 4, 3, 6, 2)],
      xla=False,
    )


if __name__ == "__main__":
  test.main()
