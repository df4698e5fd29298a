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
"""Tests the random image adjustments with tensors for their bounds."""

from absl.testing import parameterized

from tensorflow.python.framework import constant_op
from tensorflow.python.ops import image_ops
from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.platform import test


@parameterized.parameters(
  ("brightness", [0.2], [-0.1], "non-negative"),
  ("hue", [0.2], [0.6], "<= 0.5"),
  ("contrast", [0.2, 0.7], [0.7, 0.2], "upper must be"),
  ("saturation", [0.2, 0.7], [-0.1, 0.7], "non-negative"),
  ("jpeg_quality", [30, 70], [30, 101], "between 0 and 100"),
  ("jpeg_quality", [30, 70], [70, 30], "must be less|minval < maxval"),
)
class ImageRandomTensorBoundsTest(util.TestCase):
  def test_stateless(self, name, good, bad, message):
    adjust = getattr(image_ops, f"stateless_random_{name}")

    def fn(*args):
      return adjust(*args, seed=[1, 2])

    image = util.uniform(4, 5, 3)
    self.assertLikeEager(fn, [image, *good], xla=False)
    self.assertFailsWhenRun(message, fn, image, *bad)

  def test_stateful(self, name, good, bad, message):
    def fn(*args):
      return getattr(image_ops, f"random_{name}")(*args, seed=1)

    image = util.uniform(4, 5, 3)
    self.assertLikeEager(fn, [image, *good], xla=False)
    self.assertFailsWhenRun(message, fn, image, *bad)
    with self.assertRaisesRegex(ValueError, message):
      fn(image, *map(constant_op.constant, bad))


if __name__ == "__main__":
  test.main()
