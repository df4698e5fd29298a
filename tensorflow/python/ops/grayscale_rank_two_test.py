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
"""Tests `grayscale_to_rgb` on a 2-D input of unknown size."""

from tensorflow.python.ops import image_ops
from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.platform import test


class GrayscaleRankTwoTest(util.TestCase):
  def test_rank_two(self):
    fn = image_ops.grayscale_to_rgb
    self.assertLikeEager(fn, [util.uniform(4, 1)], [util.uniform(5, 1)])
    self.assertFailsWhenRun("two-dimensional", fn, util.uniform(1), rank=False)


if __name__ == "__main__":
  test.main()
