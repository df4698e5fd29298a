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
"""Tests `inverse_mdct` on frames of unknown length."""

from absl.testing import parameterized

from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.ops.signal import spectral_ops
from tensorflow.python.platform import test


class InverseMdctUnknownLengthTest(util.TestCase):
  @parameterized.parameters([None], ["ortho"])
  def test_lengths(self, norm):
    def fn(x):
      return spectral_ops.inverse_mdct(x, norm=norm)

    self.assertLikeEager(fn, [util.uniform(2, 3, 4)], [util.uniform(3, 5, 6)])


if __name__ == "__main__":
  test.main()
