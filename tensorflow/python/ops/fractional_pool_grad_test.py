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
"""Tests the gradient of `fractional_avg_pool` for unknown dimensions."""

from tensorflow.python.ops import nn_ops
from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.platform import test


class FractionalPoolGradTest(util.TestCase):
  def test_gradient(self):
    def pool(x):
      return nn_ops.fractional_avg_pool_v2(x, [1, 1.4, 1.7, 1], seed=1)[0]

    calls = [util.uniform(2, 6, 7, 3)], [util.uniform(1, 9, 5, 2)]
    self.assertLikeEager(util.with_gradient(pool), *calls, xla=False)


if __name__ == "__main__":
  test.main()
