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
"""Tests the image functions on images of unknown rank."""

from absl.testing import parameterized
import numpy as np

from tensorflow.python.ops import image_ops
from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.platform import test


class ImageUnknownRankTest(util.TestCase):
  @parameterized.named_parameters(
    ("resize", lambda x: image_ops.resize_images_v2(x, [3, 8])),
    ("central_crop", lambda x: image_ops.central_crop(x, 0.5)),
    ("total_variation", image_ops.total_variation),
  )
  def test_image_or_batch(self, fn):
    calls = [util.uniform(2, 6, 7, 3)], [util.uniform(5, 4, 1)]
    self.assertLikeEager(fn, *calls, rank=False)
    for x in util.uniform(2, 3), util.uniform(1, 2, 3, 4, 5):
      self.assertFailsWhenRun("3 or 4|three-dim", fn, x, rank=False)

  def test_resize_of_a_decoded_image(self):
    self.assertLikeEager(
      lambda x: image_ops.resize_images_v2(image_ops.decode_image(x), [3, 8]),
      [image_ops.encode_png(np.uint8(255 * util.uniform(5, 4, 3)))],
      xla=False,
    )

  @parameterized.parameters(
    "rgb_to_yiq", "yiq_to_rgb", "rgb_to_yuv", "yuv_to_rgb", "image_gradients"
  )
  def test_batch(self, name):
    fn = getattr(image_ops, name)
    self.assertLikeEager(fn, [util.uniform(2, 5, 4, 3)], xla=False, rank=False)

  def test_jpeg_quality(self):
    def fn(x):
      return image_ops.adjust_jpeg_quality(x, 50)

    calls = [util.uniform(5, 4, 3)], [util.uniform(6, 7, 1)]
    self.assertLikeEager(fn, *calls, xla=False, rank=False)


if __name__ == "__main__":
  test.main()
