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
"""Tests the gradient of `approx_max_k` for unknown dimensions."""

from absl.testing import parameterized
import numpy as np

from tensorflow.python.ops import nn_ops
from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.platform import test


class ApproxTopKGradTest(util.TestCase):
  @parameterized.parameters(5, None)
  def test_gradient(self, length):
    def fn(x):
      x.set_shape([None, None, length])
      return nn_ops.approx_max_k(x, 2)[0]

    try:
      util.trace(fn, [util.uniform(1, 2, 3)])
    except ValueError as error:
      self.assertIn("last dimension >= k = 2 but was -1", str(error))
      self.skipTest("In older releases the op itself needs that dimension.")
    traced = util.trace(util.with_gradient(fn), [util.uniform(1, 2, 3)], True)
    for x in util.uniform(2, 3, 5), util.uniform(4, 2, length or 6):
      is_top = x >= np.sort(x)[..., -2:-1]
      self.assertAllClose(traced(x)[1], is_top * np.cos(x))


if __name__ == "__main__":
  test.main()
