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
"""Compares sliding windows under XLA with the kernels, on seeded arguments."""

import functools

import numpy as np

from tensorflow.python.framework import sparse_tensor
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import gen_nn_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import nn_ops
from tensorflow.python.ops import sparse_ops
from tensorflow.python.ops import xla_lowering_test_util as util
from tensorflow.python.platform import test

_DTYPES = ["float32", "float64", "float16", "bfloat16", "uint8", "int64"]
_PADDINGS = ["SAME", "VALID"]
_BOOLS = [False, True]


def _with_ties(random, shape, dtype):
  return math_ops.cast(np.float32(random.randint(0, 6, shape)), dtype)


def _wrt(dtype, *arguments):
  return arguments if "float" in dtype else ()


def _window(random, axes, largest):
  return [1, *random.randint(1, largest + 1, axes).tolist(), 1]


class XlaWindowsSweepTest(util.TestCase):
  def test_dilation_and_erosion(self):
    for random, dtype, padding, static, erode in self.cases(
        12, _DTYPES, _PADDINGS, _BOOLS, _BOOLS
    ):
      erode &= dtype != "uint8"  # It negates the image.
      op = functools.partial(
          nn_ops.erosion2d_v2 if erode else nn_ops.dilation2d_v2,
          strides=_window(random, 2, 3),
          padding=padding,
          data_format="NHWC",
          dilations=_window(random, 2, 2),
      )
      images = _with_ties(random, (2, *random.randint(9, 13, 2), 2), dtype)
      filters = _with_ties(random, (*random.randint(1, 6, 2), 2), dtype)
      self.assertLikeKernel(
          op, images, filters, wrt=_wrt(dtype, 0, 1), static=static
      )

  def test_dilation_where_nothing_wins(self):
    def dilate(images, filters):
      return gen_nn_ops.dilation2d(images, filters, [1] * 4, [1] * 4, "SAME")

    images = np.full((1, 4, 4, 1), -np.inf, np.float32)
    images[0, 0, :2, 0] = 1, np.nan
    filters = np.zeros((3, 2, 1), np.float32)
    self.assertLikeKernel(dilate, images, filters, wrt=[0, 1], tolerance=0)

  def test_max_pool_with_argmax(self):
    for random, dtype, padding, static, with_batch in self.cases(
        12, _DTYPES, _PADDINGS, _BOOLS, _BOOLS
    ):
      op = functools.partial(
          gen_nn_ops.max_pool_with_argmax,
          ksize=_window(random, 2, 4),
          strides=_window(random, 2, 3),
          padding=padding,
          Targmax="int64" if "float" in dtype else "int32",
          include_batch_in_index=with_batch,
      )
      images = _with_ties(random, (2, *random.randint(4, 10, 2), 3), dtype)
      self.assertLikeKernel(op, images, wrt=_wrt(dtype, 0), static=static)

  def test_explicit_padding(self):
    for random, dtype, static in self.cases(12, _DTYPES, _BOOLS):
      sizes = _window(random, 2, 4)
      op = functools.partial(
          nn_ops.max_pool2d,
          ksize=sizes,
          strides=_window(random, 2, 3),
          padding=[random.randint(0, size, 2).tolist() for size in sizes],
      )
      images = _with_ties(random, (2, *random.randint(4, 10, 2), 3), dtype)
      if dtype != "uint8":
        images -= 9  # Below a padding of zeros.
      self.assertLikeKernel(op, images, wrt=_wrt(dtype, 0), static=static)

  def test_explicit_padding_with_channels_first(self):
    def first(x):
      padding = [[0, 0], [0, 0], [1, 0], [2, 1]]
      x = array_ops.transpose(x, [0, 3, 1, 2])
      x = nn_ops.max_pool2d(x, [2, 3], [2, 1], padding, "NCHW")
      return array_ops.transpose(x, [0, 2, 3, 1])

    def last(x):  # The CPU kernel takes only this order.
      padding = [[0, 0], [1, 0], [2, 1], [0, 0]]
      return nn_ops.max_pool2d(x, [2, 3], [2, 1], padding)

    images = array_ops.constant(util.normal(2, 5, 6, 3))
    actual = util.compiled(util.with_gradients(first, [0]))(images)
    self.assertAllClose(actual, util.with_gradients(last, [0])(images))

  def test_other_pools_keep_the_xla_kernel(self):
    pool = util.compiled(lambda x: nn_ops.max_pool2d(x, 2, 2, "SAME"))
    function = pool.get_concrete_function(util.normal(1, 4, 4, 1))
    self.assertIn("MaxPool", [n.op for n in function.function_def.node_def])

  def test_volume_patches(self):
    for random, dtype, padding, static in self.cases(
        12, _DTYPES, _PADDINGS, _BOOLS
    ):
      op = functools.partial(
          array_ops.extract_volume_patches,
          ksizes=_window(random, 3, 4),
          strides=_window(random, 3, 4),
          padding=padding,
      )
      volumes = _with_ties(random, (2, *random.randint(4, 9, 3), 2), dtype)
      self.assertLikeKernel(op, volumes, wrt=_wrt(dtype, 0), static=static)

  def test_sparse_slice_and_product(self):
    for random, dtype, adjoint_a, adjoint_b in self.cases(
        4, ["float32", "complex64"], _BOOLS, _BOOLS
    ):
      def product(indices, values, dense, a=adjoint_a, b=adjoint_b):
        matrix = sparse_tensor.SparseTensor(indices, values, [6, 5])
        part = sparse_ops.sparse_slice(matrix, [1, 2], [3, 9])
        result = sparse_ops.sparse_tensor_dense_matmul(part, dense, a, b)
        return part.indices, part.values, part.dense_shape, result

      indices = np.argwhere(random.rand(6, 5) < 0.5)
      values = util.values(random, [len(indices)], dtype)
      dense = util.values(random, [3, 3], dtype)
      self.assertLikeKernel(product, indices, values, dense)


if __name__ == "__main__":
  test.main()
