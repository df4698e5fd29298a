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
"""Tests `embedding_lookup_sparse` under XLA."""

import numpy as np

from tensorflow.python.eager import def_function
from tensorflow.python.framework import sparse_tensor
from tensorflow.python.framework import xla_lowering
from tensorflow.python.ops import embedding_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import xla_lowering_test_util as util
from tensorflow.python.platform import test


class XlaSparseSegmentsTest(util.TestCase):
  def test_like_the_kernel(self):
    def look_up(table, indices, ids):
      ids = sparse_tensor.SparseTensor(indices, ids, [4, 2])
      return embedding_ops.embedding_lookup_sparse_v2(table, ids, None, "mean")

    indices = np.int64([[0, 0], [0, 1], [2, 0], [3, 1]])
    table = util.normal(6, 3)
    self.assertLikeKernel(look_up, table, indices, [5, 1, 5, 2], wrt=[0])

  def test_only_segment_ids_count_as_recompiled(self):
    def recompiled(reduce):
      with xla_lowering.recompiled_ops() as found:
        def_function.function(reduce, jit_compile=True)(math_ops.range(3))
      return found

    table, fixed = util.normal(6, 3), [0, 0, 1]
    total = math_ops.sparse_segment_sum
    found = recompiled(lambda ids: total(table, fixed, ids))
    self.assertEqual(found, ["SparseSegmentSum"])
    self.assertEmpty(recompiled(lambda rows: total(table, rows, fixed)))


if __name__ == "__main__":
  test.main()
