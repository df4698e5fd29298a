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
"""Tests the projective transform under XLA."""

import numpy as np

from tensorflow.python.ops import gen_image_ops
from tensorflow.python.ops import xla_lowering_test_util as util
from tensorflow.python.platform import test


class XlaProjectiveTransformTest(util.TestCase):
  def test_like_the_kernel(self):
    def transform(images, transforms):
      return gen_image_ops.image_projective_transform_v3(
          images, transforms, [6, 4], 0.5, "BILINEAR", "REFLECT"
      )

    transforms = np.float32([[0.9, -0.4, 2, 0.4, 0.9, -3, 0.01, 0.02]])
    self.assertLikeKernel(transform, util.normal(2, 5, 7, 2), transforms)


if __name__ == "__main__":
  test.main()
