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
"""Tests that `central_crop` rounds alike for static and unknown sizes."""

from absl.testing import parameterized
import numpy as np

from tensorflow.python.ops import image_ops
from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.platform import test


class CentralCropPrecisionTest(util.TestCase):
  @parameterized.parameters(0.6, 0.8, 0.2, np.float32(0.6))
  def test_number(self, fraction):
    self.assertLikeEager(
      lambda x: image_ops.central_crop(x, fraction),
      *[[util.uniform(n, n + 5, 1)] for n in range(5, 50, 5)],
    )

  @parameterized.parameters(np.float32, np.float64)
  def test_tensor(self, dtype):
    self.assertLikeEager(
      image_ops.central_crop,
      *[[util.uniform(2, 10, 15, 1), dtype(n / 10)] for n in range(10, 0, -1)],
    )


if __name__ == "__main__":
  test.main()
