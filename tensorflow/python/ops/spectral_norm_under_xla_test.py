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
"""Tests the 2-norm of a matrix under XLA."""

from absl.testing import parameterized
import numpy as np

from tensorflow.python.eager import def_function
from tensorflow.python.ops import linalg_ops
from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.platform import test


class SpectralNormUnderXlaTest(util.TestCase):
  @parameterized.parameters(((0, 1), False), ((-1, 0), True))
  def test_norm(self, axis, keepdims):
    x = util.uniform(2, 3, 4)

    def fn(x):
      return linalg_ops.norm(x, 2, axis, keepdims)

    expected = np.linalg.norm(x, 2, axis, keepdims)
    static = def_function.function(fn, jit_compile=True)
    self.assertAllClose(static(x), expected)
    self.assertAllClose(util.trace(fn, [x], rank=False)(x), expected)


if __name__ == "__main__":
  test.main()
