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
"""Tests `matrix_set_diag` with a band, on matrices of unknown size."""

from tensorflow.python.ops import array_ops
from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.platform import test


class SetDiagBandTest(util.TestCase):
  def test_band(self):
    def fn(band, x):
      return array_ops.matrix_set_diag(x, band, k=(-1, 0))

    self.assertLikeEager(
      util.with_gradient(fn),
      [util.uniform(5, 2, 3), util.uniform(5, 3, 4)],
      [util.uniform(3, 2, 4), util.uniform(3, 6, 4)],
    )
    band, x = util.uniform(3, 4), util.uniform(4, 4)
    self.assertFailsWhenRun("number of diagonals", fn, band, x)

  def test_gradient_of_diag_part(self):
    fn = util.with_gradient(lambda x: array_ops.matrix_diag_part(x, k=(-1, 1)))
    self.assertLikeEager(fn, [util.uniform(3, 4)], [util.uniform(6, 5)])


if __name__ == "__main__":
  test.main()
