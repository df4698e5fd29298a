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
"""Compares resizes under XLA with the kernels, on seeded random arguments."""

import functools

import numpy as np

from tensorflow.python.eager import backprop
from tensorflow.python.eager import def_function
from tensorflow.python.framework import constant_op
from tensorflow.python.framework import tensor_spec
from tensorflow.python.framework import versions
from tensorflow.python.module import module
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import gen_image_ops
from tensorflow.python.ops import image_ops
from tensorflow.python.ops import xla_lowering_test_util as util
from tensorflow.python.platform import test
from tensorflow.python.saved_model import load
from tensorflow.python.saved_model import save

_METHODS = [
    "area", "bicubic", "gaussian", "lanczos3", "lanczos5", "mitchellcubic",
    "nearest",
]
_DTYPES = [
    "float32", "float64", "float16", "bfloat16", "uint8", "int8", "uint16",
    "int16", "int32", "int64",
]
_SIZES = [1, 2, 3, 5, 8, 13, 30, 49, 100]
_STATIC = [False, True]


def _bicubic(x):
  return image_ops.resize_images_v2(x, (5, 7), "bicubic")


class XlaResizingSweepTest(util.TestCase):
  def test_every_method(self):
    methods = [(m, False) for m in _METHODS]
    methods += [(m, True) for m in ["bilinear", *_METHODS[1:-1]]]
    for random, (method, antialias), static, h, w, *size in self.cases(
        26, methods, _STATIC, *[_SIZES] * 4
    ):
      resize = functools.partial(
          image_ops.resize_images_v2,
          size=size,
          method=method,
          antialias=antialias,
      )
      images = util.values(random, (2, h, w, 3), "float32")
      wrt = [] if method == "area" else [0]  # It has no gradient.
      self.assertLikeKernel(resize, images, wrt=wrt, static=static)

  def test_every_dtype(self):
    for random, dtype in self.cases(len(_DTYPES), _DTYPES):
      def resize(x):
        methods = "area", "bicubic", "gaussian", "nearest"
        return [image_ops.resize_images_v2(x, (7, 3), m) for m in methods]

      self.assertLikeKernel(resize, util.values(random, (1, 4, 5, 2), dtype))

  def test_corners_and_centers(self):
    bicubic = gen_image_ops.resize_bicubic
    nearest = gen_image_ops.resize_nearest_neighbor
    kinds = [(bicubic, "float32"), (bicubic, "float64")]
    kinds += [(nearest, dtype) for dtype in _DTYPES[:4]]
    flags = [(False, False), (True, False), (False, True)]
    for random, (op, dtype), flag, h, w, *size in self.cases(
        18, kinds, flags, *[_SIZES] * 4
    ):
      self.assertLikeKernel(
          lambda x, size, op=op, flag=flag: op(x, size, *flag),
          util.values(random, (1, h, w, 2), dtype),
          size,
          wrt=[0],
          # The kernel adds up in half precision.
          tolerance=0.1 if "16" in dtype else None,
      )

  def test_area_with_aligned_corners(self):
    for random, h, w, *size in self.cases(4, *[_SIZES[1:]] * 4):
      self.assertLikeKernel(
          functools.partial(gen_image_ops.resize_area, align_corners=True),
          util.values(random, (1, h, w, 2), "float32"),
          size,
      )

  def test_scale_and_translation(self):
    filters = ["lanczos1", "box", "triangle", "keyscubic", "gaussian"]
    for random, name, antialias, h, w in self.cases(
        10, filters, [False, True], _SIZES, _SIZES
    ):
      op = functools.partial(
          gen_image_ops.scale_and_translate,
          kernel_type=name,
          antialias=antialias,
      )
      images = util.values(random, (2, h, w, 1), "float32")
      scale = np.float32(random.choice([0.3, 0.5, 1, 2, 2.7], 2))
      translation = np.float32(random.choice([-3.3, -0.5, 0, 1, 2.1], 2))
      self.assertLikeKernel(op, images, [9, 14], scale, translation, wrt=[0])

  def test_positions_on_the_end_of_a_filter(self):
    for size, new in ((8, 100), (13, 5)), ((49, 30), (21, 9)):
      self.assertLikeKernel(
          lambda x, new=new: image_ops.resize_images_v2(x, new, "gaussian"),
          util.normal(2, *size, 3),
          wrt=[0],
      )

  def test_large_integers(self):
    self.assertLikeKernel(
        lambda x: image_ops.resize_images_v2(x, (2, 3), "nearest"),
        np.full((1, 1, 2, 1), 2**40 + 1),
    )

  def test_an_infinite_pixel_spoils_only_its_neighbors(self):
    images = util.normal(1, 20, 20, 1)
    images[0, 9, 9] = np.inf
    for method in "area", "bicubic", "lanczos3":
      resize = functools.partial(
          image_ops.resize_images_v2, size=(30, 14), method=method
      )
      is_finite = np.isfinite(resize(images))
      actual = util.compiled(resize)(images).numpy()
      self.assertAllClose(actual[is_finite], resize(images)[is_finite], 0, 1e-5)

  def test_empty_batch(self):
    self.assertLikeKernel(_bicubic, np.zeros((0, 3, 4, 1), np.float32), wrt=[0])

  def test_as_many_images_as_a_mask_selects(self):
    if int(versions.__version__.split(".")[1]) < 22:
      self.skipTest("This XLA passes no dynamic size through a barrier.")

    def resize(x):
      return _bicubic(array_ops.boolean_mask(x, x[:, 0, 0, 0] > 0))

    self.assertLikeKernel(resize, util.normal(5, 3, 4, 1))

  def test_size_that_is_not_positive(self):
    op = gen_image_ops.resize_bicubic
    self.assertRefused("must_be_positive", op, util.normal(1, 2, 2, 1), [0, 3])

  def test_constant_is_the_kernels_bit_for_bit(self):
    images = util.normal(1, 9, 4, 2)
    self.assertLikeKernel(lambda: _bicubic(images), tolerance=0)

  def test_gradient_from_outside_and_after_loading(self):
    root, spec = module.Module(), [tensor_spec.TensorSpec([1, None, None, 2])]
    root.plain = def_function.function(_bicubic, spec)
    root.compiled = def_function.function(_bicubic, spec, jit_compile=True)
    save.save(root, self.get_temp_dir())
    loaded = load.load(self.get_temp_dir())
    images = constant_op.constant(util.normal(1, 9, 4, 2))

    def gradient(fn):
      with backprop.GradientTape() as tape:
        tape.watch(images)
        result = fn(images) ** 2
      return tape.gradient(result, images)

    for fn in root.compiled, loaded.compiled, util.compiled(loaded.plain):
      self.assertAllClose(gradient(fn), gradient(_bicubic), atol=1e-5)


if __name__ == "__main__":
  test.main()
