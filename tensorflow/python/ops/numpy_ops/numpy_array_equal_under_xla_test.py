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
"""Tests `array_equal` under XLA, for unknown sizes."""

import numpy as np

from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.ops.numpy_ops import np_math_ops
from tensorflow.python.platform import test


class NumpyArrayEqualUnderXlaTest(util.TestCase):
  def test_shapes_and_values(self):
    x = np.ones((2, 3))
    others = x, 2 * x, x.T, x[:1], x[:0], x[:, :2]
    self.assertLikeEager(np_math_ops.array_equal, *[[x, y] for y in others])
    self.assertLikeEager(np_math_ops.array_equal, [x, x[None]], rank=False)


if __name__ == "__main__":
  test.main()
