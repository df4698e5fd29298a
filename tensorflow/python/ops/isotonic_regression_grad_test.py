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
"""Tests the gradient of `isotonic_regression` for an unknown batch size."""

from absl.testing import parameterized

from tensorflow.python.ops import nn_ops
from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.platform import test


class IsotonicRegressionGradTest(util.TestCase):
  @parameterized.parameters(-1, 0)
  def test_gradient(self, axis):
    def fn(x):
      return nn_ops.isotonic_regression(x, axis=axis)[0] * x

    calls = [util.uniform(3, 7)], [util.uniform(5, 4)]
    self.assertLikeEager(util.with_gradient(fn), *calls, xla=False)


if __name__ == "__main__":
  test.main()
