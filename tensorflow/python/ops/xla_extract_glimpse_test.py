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
"""Tests `extract_glimpse` under XLA."""

import numpy as np

from tensorflow.python.ops import image_ops
from tensorflow.python.ops import xla_lowering_test_util as util
from tensorflow.python.platform import test


class XlaExtractGlimpseTest(util.TestCase):
  def test_like_the_kernel(self):
    def glimpse(images, offsets):
      return image_ops.extract_glimpse_v2(images, (3, 4), offsets, noise="zero")

    offsets = np.float32([[0.1, -0.2], [-0.9, 0.8]])
    self.assertLikeKernel(glimpse, util.normal(2, 5, 7, 2), offsets)


if __name__ == "__main__":
  test.main()
