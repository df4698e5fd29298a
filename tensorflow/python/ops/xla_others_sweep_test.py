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
"""Compares CTC, LU and counting under XLA with the kernels, on seeded input."""

import functools
import itertools

import numpy as np

from tensorflow.python.ops import array_ops
from tensorflow.python.ops import gen_ctc_ops
from tensorflow.python.ops import gen_math_ops
from tensorflow.python.ops import linalg_ops
from tensorflow.python.ops import xla_lowering_test_util as util
from tensorflow.python.ops.linalg import linalg_impl
from tensorflow.python.platform import test

_BOOLS = [False, True]


class XlaOthersSweepTest(util.TestCase):
  def test_ctc_loss(self):
    flags = list(itertools.product(_BOOLS, _BOOLS, _BOOLS))
    for random, (collapse, merge, ignore), dtype in self.cases(
        8, flags, ["float32", "float64"]
    ):
      durations = random.randint(0 if ignore else 1, 10, 12)
      lengths = random.randint(1, 7, 12)
      lengths = lengths if ignore else np.minimum(lengths, durations)
      indices = np.argwhere(np.arange(7) < lengths[:, None])
      # With repeats, so that some have no path, and some padded with a blank.
      labels = random.randint(0, 3, len(indices))
      labels[np.cumsum(lengths)[lengths > 1][:3] - 1] = 3
      op = functools.partial(
          gen_ctc_ops.ctc_loss,
          preprocess_collapse_repeated=collapse,
          ctc_merge_repeated=merge,
          ignore_longer_outputs_than_inputs=ignore,
      )
      logits = 3 * util.values(random, (9, 12, 4), dtype)
      self.assertLikeKernel(
          op, logits, indices, np.int32(labels), np.int32(durations)
      )

  def test_ctc_loss_of_padding_alone(self):
    """The kernel is no reference here: that of 2.18 gives a wrong loss."""
    logits = util.normal(7, 1, 4)
    blank = np.exp(logits[:, 0, 3]) / np.exp(logits[:, 0]).sum(1)
    labels = np.int64([[0, 0]]), np.int32([3])
    for merge in _BOOLS:
      op = functools.partial(gen_ctc_ops.ctc_loss, ctc_merge_repeated=merge)
      losses, _ = util.compiled(op)(logits, *labels, np.int32([7]))
      self.assertAllClose(losses, [-np.log(blank).sum()])

  def test_ctc_loss_of_bad_examples_is_nan(self):
    indices = np.int64([[0, 0], [1, 0], [1, 1], [2, 0], [3, 0], [3, 1]])
    labels, durations = np.int32([0, 0, 1, -1, 2, 0]), np.int32([2, 1, 2, 2])
    loss = util.compiled(gen_ctc_ops.ctc_loss)
    losses, _ = loss(util.normal(2, 4, 3), indices, labels, durations)
    self.assertAllEqual(np.isnan(losses), [False, True, True, True])

  def test_lu(self):
    dtypes = ["float32", "float64", "complex64", "complex128"]
    for random, dtype, size, batch, index in self.cases(
        8, dtypes, [0, 1, 2, 7, 32, 33, 50, 71], [(), (3,), (2, 1)],
        ["int32", "int64"],
    ):
      self.assertLikeKernel(
          functools.partial(linalg_ops.lu, output_idx_type=index),
          util.values(random, (*batch, size, size), dtype),
          tolerance=1e-10 if dtype in dtypes[1::2] else 1e-4,
      )

  def test_lu_takes_the_first_of_equal_pivots(self):
    matrix = np.float32([[0, 1, 2], [-1, 1, 0], [1, -2, 1]])
    self.assertLikeKernel(linalg_ops.lu, matrix)

  def test_lu_asks_for_full_precision(self):
    lu, matrix = util.compiled(linalg_ops.lu), util.normal(40, 40)
    lines = lu.experimental_get_compiler_ir(matrix)().splitlines()
    products = [line for line in lines if " dot(" in line]
    self.assertNotEmpty(products)
    for line in products:
      self.assertIn("operand_precision={highest,highest}", line)

  def test_what_is_built_on_lu(self):
    def use(matrices, right):
      factors = linalg_ops.lu(matrices)
      return (
          linalg_impl.lu_solve(*factors, right),
          linalg_impl.lu_matrix_inverse(*factors),
          linalg_impl.lu_reconstruct(*factors),
      )

    matrices, right = util.normal(2, 5, 5), util.normal(2, 5, 3)
    for static in _BOOLS:
      self.assertLikeKernel(use, matrices, right, static=static, tolerance=1e-4)

  def test_histogram(self):
    dtypes = ["float32", "float64", "int32", "int64"]
    for random, dtype, bins, counts in self.cases(
        12, dtypes, [1, 3, 7, 10, 49, 100], dtypes[2:]
    ):
      unit = 0.1 if "float" in dtype else 1
      values = (random.randint(-60, 90, (20, 30)) * unit).astype(dtype)
      ends = (np.array([-49, 49]) + random.randint(0, 9)) * unit
      count = functools.partial(
          gen_math_ops._histogram_fixed_width,
          value_range=ends.astype(dtype),
          nbins=bins,
          dtype=counts,
      )
      self.assertLikeKernel(count, values)

  def test_unravel_index(self):
    for random, dtype, rank in self.cases(6, [np.int32, np.int64], [1, 2, 4]):
      dims = random.randint(1, 9, rank).astype(dtype)
      indices = random.randint(0, dims.prod(), 9).astype(dtype)
      self.assertLikeKernel(array_ops.unravel_index, indices, dims)


if __name__ == "__main__":
  test.main()
