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
"""Tests `polyval` on arrays of unknown sizes."""

import numpy as np

from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.ops.numpy_ops import np_math_ops
from tensorflow.python.platform import test


class NumpyPolyvalUnknownSizesTest(util.TestCase):
  def test_unknown_degree(self):
    calls = [[util.uniform(n), util.uniform(2, n + 1)] for n in (0, 1, 4)]
    self.assertLikeEager(np_math_ops.polyval, *calls)
    self.assertLikeEager(util.with_gradient(np_math_ops.polyval), calls[-1])

  def test_constant(self):
    def fn(x):
      return np_math_ops.polyval(np.float32([2]), x)

    self.assertLikeEager(fn, [util.uniform(2, 3)], [util.uniform(4, 5)])


if __name__ == "__main__":
  test.main()
