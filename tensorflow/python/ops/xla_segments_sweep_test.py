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
"""Compares segment ops under XLA with the kernels, on seeded arguments."""

import itertools

import numpy as np

from tensorflow.python.framework import sparse_tensor
from tensorflow.python.ops import embedding_ops
from tensorflow.python.ops import gen_math_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import xla_lowering_test_util as util
from tensorflow.python.ops.ragged import ragged_tensor
from tensorflow.python.platform import test

_FLOATS = ["float32", "float64", "float16", "bfloat16"]
_INDICES = [np.int32, np.int64]
_ROWS = [(), (3,), (2, 3)]
_BOOLS = [False, True]


def _ids(random, count, dtype):
  """Returns sorted ids, with gaps."""
  return np.sort(random.randint(0, 9, count)).astype(dtype)


class XlaSegmentsSweepTest(util.TestCase):
  def test_sorted(self):
    dtypes = [*_FLOATS, "uint8", "int16", "int32", "int64", "complex64"]
    for random, dtype, index, row, static in self.cases(
        18, dtypes, _INDICES, _ROWS, _BOOLS
    ):
      names = ["sum", "mean", "prod"] + ["max", "min"] * (dtype != "complex64")

      def reduce(x, ids, names=names):
        return [getattr(math_ops, f"segment_{n}")(x, ids) for n in names]

      self.assertLikeKernel(
          reduce,
          util.values(random, (8, *row), dtype),
          _ids(random, 8, index),
          wrt=[0] if dtype in _FLOATS else [],
          static=static,
      )

  def test_infinite_and_empty(self):
    for op in math_ops.segment_max, math_ops.segment_min, math_ops.segment_sum:
      self.assertLikeKernel(op, [-np.inf, np.inf], [0, 2])
      self.assertLikeKernel(op, np.zeros((0, 2)), np.zeros(0, np.int32))

  def test_one_function_for_several_ids(self):
    total = util.compiled(math_ops.segment_sum)
    data = np.float32([1, 2, 4])
    self.assertAllEqual(total(data, np.int32([0, 0, 1])), [3, 4])
    self.assertAllEqual(total(data, np.int32([0, 4, 4])), [1, 0, 0, 0, 6])

  def test_bad_ids(self):
    self.assertRefused("not_negative", math_ops.segment_sum, [1.0], [-1])

  def test_sparse(self):
    kinds = list(itertools.product([None, 11], _BOOLS))
    for random, (count, sparse), dtype, index, id_dtype, row in self.cases(
        12, kinds, _FLOATS, _INDICES, _INDICES, _ROWS
    ):
      def reduce(*args, count=count, sparse=sparse):
        return [
            getattr(math_ops, f"sparse_segment_{name}")(
                *args, num_segments=count, sparse_gradient=sparse
            )
            for name in ("sum", "mean", "sqrt_n")
        ]

      self.assertLikeKernel(
          reduce,
          util.values(random, (6, *row), dtype),
          random.randint(0, 6, 10).astype(index),
          _ids(random, 10, id_dtype),
          wrt=[0],
      )

  def test_sparse_gradient_has_each_row_once(self):
    self.assertLikeKernel(
        gen_math_ops.sparse_segment_mean_grad_v2,
        util.normal(3, 2), [5, 1, 5, 3, 1], [0, 0, 2, 2, 2], 7,
    )

  def test_row_that_is_not_there_is_nan(self):
    total = util.compiled(math_ops.sparse_segment_sum)
    result = total(np.float32([1, 2]), np.int32([1, 2]), np.int32([0, 1]))
    self.assertAllEqual(result, [2, np.nan])

  def test_embedding_lookup_sparse(self):
    kinds = list(itertools.product(["sum", "mean", "sqrtn"], _BOOLS))
    for random, (combiner, weighted), max_norm, fast, ragged in self.cases(
        12, kinds, [None, None, 1.0], _BOOLS, [False, False, True]
    ):
      def look_up(
          table, weights, ids, indices,
          flags=(combiner, weighted, max_norm, fast, ragged),
      ):
        combiner, weighted, max_norm, fast, ragged = flags
        ids, weights = (
            ragged_tensor.RaggedTensor.from_value_rowids(
                x, indices[:, 0], 5, validate=False
            )
            if ragged
            else sparse_tensor.SparseTensor(indices, x, [5, 4])
            for x in (ids, weights)
        )
        return embedding_ops.embedding_lookup_sparse_v2(
            table, ids, weights if weighted else None, combiner, max_norm,
            allow_fast_lookup=fast,
        )

      indices = np.argwhere(random.rand(5, 4) < 0.4)
      self.assertLikeKernel(
          look_up,
          util.values(random, (6, 3), "float32"),
          np.float32(random.rand(len(indices)) + 0.5),
          random.randint(0, 6, len(indices)),
          indices,
          wrt=[0, 1] if weighted else [0],
      )


if __name__ == "__main__":
  test.main()
