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
"""Tests `matrix_diag` with sizes that are only known when it runs."""

from absl.testing import parameterized

from tensorflow.python.ops import array_ops
from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.platform import test


class DiagStaticShapeTest(util.TestCase):
  @parameterized.parameters(2, -1)
  def test_offset(self, k):
    fn = util.with_gradient(lambda x: array_ops.matrix_diag(x, k=k))
    self.assertLikeEager(fn, [util.uniform(2, 3)], [util.uniform(4, 5)])

  def test_shape_of_the_result(self):
    def fn(x):
      return array_ops.shape(array_ops.matrix_diag(x, k=2))

    self.assertAllEqual(util.trace(fn, [[1.0]])(array_ops.ones(3)), [5, 5])

  def test_band_in_a_list(self):
    def fn(x):
      return array_ops.matrix_diag([x, 2 * x], k=(-1, 0))

    self.assertLikeEager(fn, [util.uniform(3)], [util.uniform(5)])

  def test_tensor_for_the_rows(self):
    def fn(n):
      return array_ops.matrix_diag([1, 2], num_rows=n, padding_value=7)

    self.assertLikeEager(fn, [2], [4])

  def test_keeps_what_is_known(self):
    def fn(x):
      return array_ops.matrix_diag(x, num_rows=3, num_cols=4)

    shape = util.trace(fn, [util.uniform(2, 3)]).output_shapes
    self.assertEqual(shape.as_list(), [None, 3, 4])
    self.assertFailsWhenRun("too small", fn, util.uniform(5))

  def test_gradient_keeps_its_shape(self):
    def fn(n):
      x = array_ops.ones([2, 3])
      return util.with_gradient(array_ops.matrix_diag)(x, "diag", 0, n)[1]

    self.assertEqual(util.trace(fn, [4]).output_shapes, [2, 3])


if __name__ == "__main__":
  test.main()
