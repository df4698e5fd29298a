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
"""Tests `transpose` and `rot90` on images of unknown rank."""

from absl.testing import parameterized

from tensorflow.python.ops import image_ops
from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.platform import test


class ImageTransposeUnknownRankTest(util.TestCase):
  @parameterized.named_parameters(
    ("transpose", image_ops.transpose),
    ("quarter_turn", image_ops.rot90),
    ("half_turn", lambda x: image_ops.rot90(x, 2)),
  )
  def test_image_or_batch(self, fn):
    calls = [util.uniform(5, 4, 3)], [util.uniform(2, 6, 7, 3)]
    self.assertLikeEager(fn, *calls, xla=False, rank=False)

  def test_tensor_for_the_turns(self):
    calls = [[util.uniform(5, 4, 3), k] for k in (2, 0, 1, 3)]
    self.assertLikeEager(image_ops.rot90, *calls, xla=False, rank=False)


if __name__ == "__main__":
  test.main()
