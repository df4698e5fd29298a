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
"""Tests `linspace` and its relatives with a tensor for `num`."""

from absl.testing import parameterized
import numpy as np

from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.ops.numpy_ops import np_math_ops
from tensorflow.python.platform import test


class NumpyLinspaceTensorNumTest(util.TestCase):
  @parameterized.product(
    name=("linspace", "logspace", "geomspace"), endpoint=(True, False)
  )
  def test_samples(self, name, endpoint):
    def fn(n):
      return getattr(np_math_ops, name)(0.5, 2.0, n, endpoint)

    traced = util.trace(fn, [0])
    for n in 0, 1, 4:
      self.assertAllClose(traced(n), getattr(np, name)(0.5, 2.0, n, endpoint))

  def test_integers(self):
    def fn(n):
      return np_math_ops.geomspace([1, 10], 1000, n, dtype=np.int32)

    self.assertAllEqual(util.trace(fn, [0])(2), fn(2))

  def test_step(self):
    def fn(n):
      return np_math_ops.linspace(0.5, 2.0, n, retstep=True)

    traced = util.trace(fn, [0])
    self.assertAllClose([traced(n)[1] for n in (1, 4)], [np.nan, 0.5])
    self.assertFailsWhenRun("start <= limit", fn, -1)

  def test_captured(self):
    self.assertTakesCaptured(lambda n: np_math_ops.linspace(0.5, 2.0, n), 4)


if __name__ == "__main__":
  test.main()
