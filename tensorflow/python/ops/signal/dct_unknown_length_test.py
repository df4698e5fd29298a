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
"""Tests the DCT with lengths that are only known when it runs."""

from absl.testing import parameterized

from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.ops.signal import dct_ops
from tensorflow.python.platform import test


class DctUnknownLengthTest(util.TestCase):
  @parameterized.parameters((1, 6), (2, 3), (4, None))
  def test_unknown_length(self, dct_type, n):
    fn = util.with_gradient(lambda x: dct_ops.dct(x, dct_type, n))
    self.assertLikeEager(fn, [util.uniform(3, 7)], [util.uniform(2, 5)])

  def test_no_samples(self):
    def fn(x):
      return dct_ops.dct(x, 4)

    self.assertLikeEager(fn, [util.uniform(2, 0)], xla=False)

  def test_tensor_for_n(self):
    def fn(x, n):
      return dct_ops.idct(x, n=n)

    self.assertLikeEager(fn, [util.uniform(5), 3], [util.uniform(4), 6])
    self.assertFailsWhenRun("n is too small", fn, util.uniform(5), 0)

  def test_captured(self):
    x = util.uniform(5)
    self.assertTakesCaptured(lambda n: dct_ops.dct(x, n=n), 3)


if __name__ == "__main__":
  test.main()
