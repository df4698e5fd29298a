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
"""Tests the gradient of `extract_patches` for images of unknown rank."""

from tensorflow.python.ops import array_ops
from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.platform import test


class ImagePatchesGradRankTest(util.TestCase):
  def test_gradient(self):
    def patches(x):
      return array_ops.extract_image_patches_v2(
        x, [1, 2, 3, 1], [1, 2, 1, 1], [1, 1, 1, 1], "SAME"
      )

    calls = [util.uniform(2, 4, 5, 3)], [util.uniform(1, 6, 3, 2)]
    self.assertLikeEager(util.with_gradient(patches), *calls, rank=False)


if __name__ == "__main__":
  test.main()
