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
"""Tests the gradient of `ssim_multiscale` under XLA, for unknown sizes."""

from tensorflow.python.ops import image_ops
from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.platform import test


class MultiscaleSsimUnderXlaTest(util.TestCase):
  def test_gradient(self):
    def ssim(x):
      return image_ops.ssim_multiscale(x, x * x, 1.0, (0.4, 0.6), 2)

    calls = [util.uniform(2, 6, 8, 1)], [util.uniform(1, 7, 6, 2)]
    self.assertLikeEager(util.with_gradient(ssim), *calls)


if __name__ == "__main__":
  test.main()
