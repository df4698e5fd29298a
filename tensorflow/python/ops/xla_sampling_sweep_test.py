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
"""Compares image sampling under XLA with the kernels, on seeded arguments."""

import functools
import itertools

import numpy as np

from tensorflow.python.ops import array_ops
from tensorflow.python.ops import gen_image_ops
from tensorflow.python.ops import xla_lowering_test_util as util
from tensorflow.python.platform import test

_FLOATS = ["float32", "float64", "float16"]
_SIZES = [1, 2, 3, 7, 12, 31]
_BOOLS = [False, True]
_MODES = list(
    itertools.product(
        ["BILINEAR", "NEAREST"], ["CONSTANT", "NEAREST", "REFLECT", "WRAP"]
    )
)


def _transforms(random):
  """Returns six, some of which put positions on ties and at infinity."""
  spread = [1, 1, 20, 1, 1, 20, 0.01, 0.01]
  return np.float32([
      *random.standard_normal((3, 8)) * spread,
      [0.5, 0, -40.5, 0, 1.5, -3, 0, 0],
      [0.1, 0.3, 0, -0.7, 0.1, 0.3, 0, 0],
      [1, 0, 0, 0, 1, 0, -0.5, 0],
  ])


class XlaSamplingSweepTest(util.TestCase):
  def test_projective_transform(self):
    dtypes = [*_FLOATS, "bfloat16", "uint8", "int32", "int64"]
    for random, (interpolation, mode), dtype, static, h, w in self.cases(
        24, _MODES, dtypes, _BOOLS, _SIZES, _SIZES
    ):
      op = functools.partial(
          gen_image_ops.image_projective_transform_v3,
          interpolation=interpolation,
          fill_mode=mode,
      )
      images = util.values(random, (6, h, w, 2), dtype)
      self.assertLikeKernel(
          op, images, _transforms(random), [11, 17], 3.5, static=static
      )

  def test_projective_gradient(self):
    for random, (interpolation, mode) in self.cases(len(_MODES), _MODES):
      op = functools.partial(
          gen_image_ops.image_projective_transform_v2,
          output_shape=[6, 9],
          interpolation=interpolation,
          fill_mode=mode,
      )
      noise = random.standard_normal((1, 8)) * ([0.2] * 6 + [0.01] * 2)
      transforms = np.float32(noise + np.eye(3).flat[:8])
      images = util.values(random, (2, 7, 8, 2), "float32")
      self.assertLikeKernel(op, images, transforms, wrt=[0])

  def test_crop_and_resize(self):
    dtypes = [*_FLOATS, "float32", "uint8", "int16", "int64"]
    for random, method, dtype, static, h, w, *size in self.cases(
        14, ["bilinear", "nearest"], dtypes, _BOOLS, *[_SIZES] * 4
    ):
      op = functools.partial(
          gen_image_ops.crop_and_resize,
          crop_size=size,
          method=method,
          extrapolation_value=-7,
      )
      # Many end on the image's edge, where one rounding shows.
      boxes = np.float32(random.randint(-1, 12, (40, 4)) / 10)
      boxes[:20, 2:] = 1
      self.assertLikeKernel(
          op,
          util.values(random, (3, h, w, 2), dtype),
          boxes,
          np.int32(random.randint(0, 3, 40)),
          wrt=[0, 1] if dtype in _FLOATS else [1],
          static=static,
          # The kernel adds up in half precision.
          tolerance=0.1 if dtype == "float16" else None,
      )

  def test_as_many_boxes_as_a_mask_selects(self):
    def crop(images, boxes):
      boxes = array_ops.boolean_mask(boxes, boxes[:, 0] > 0)
      indices = array_ops.zeros_like(boxes[:, 0], "int32")
      return gen_image_ops.crop_and_resize(images, boxes, indices, [2, 3])

    for boxes in util.normal(5, 4), np.zeros((0, 4), np.float32):
      self.assertLikeKernel(crop, util.normal(1, 5, 6, 2), boxes / 2)

  def test_box_of_no_image_is_nan(self):
    crop = util.compiled(gen_image_ops.crop_and_resize)
    boxes = np.float32([[0, 0, 1, 1], [0, 0, 1, 1], [0, np.inf, 1, 1]])
    crops = crop(util.normal(1, 5, 6, 2), boxes, np.int32([0, 1, 0]), [2, 3])
    self.assertAllEqual(np.isnan(crops).mean((1, 2, 3)), [0, 1, 1])

  def test_extract_glimpse(self):
    versions = gen_image_ops.extract_glimpse, gen_image_ops.extract_glimpse_v2
    kinds = list(itertools.product(versions, _BOOLS, _BOOLS))
    for random, (op, centered, normalized), h, w, *size in self.cases(
        16, kinds, *[_SIZES] * 4
    ):
      offsets = random.randint(-12, 13, (30, 2)) / (10 if normalized else 2)
      op = functools.partial(
          op,
          centered=centered,
          normalized=normalized,
          uniform_noise=False,
          noise="zero",
      )
      images = util.values(random, (30, h, w, 2), "float32")
      self.assertLikeKernel(op, images, size, np.float32(offsets), tolerance=0)

  def test_noise_around_a_glimpse(self):
    images = util.normal(2, 9, 9, 2) + np.float32([0, 5])
    offsets = np.zeros((2, 2), np.float32)
    for noise in "uniform", "gaussian":
      op = functools.partial(
          gen_image_ops.extract_glimpse_v2,
          size=[99, 99],
          offsets=offsets,
          uniform_noise=False,
          noise=noise,
      )
      expected, actual = op(images).numpy(), util.compiled(op)(images).numpy()
      self.assertAllEqual(actual[:, 45:54, 45:54], images)
      for statistic in np.mean, np.std, np.min, np.max:
        self.assertAllClose(
            statistic(actual, (1, 2)), statistic(expected, (1, 2)), atol=0.25
        )


if __name__ == "__main__":
  test.main()
