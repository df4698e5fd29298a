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
"""Tests `frame` under XLA, with tensors for the length and the step."""

import math

from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.ops.signal import shape_ops
from tensorflow.python.ops.signal import util_ops
from tensorflow.python.platform import test


class FrameLengthsUnderXlaTest(util.TestCase):
  def test_tensors(self):
    lengths = (3, 2), (4, 4), (2, 8), (1, 5), (7, 14), (15, 10)
    calls = [[util.uniform(2, 17), *pair] for pair in lengths]
    self.assertLikeEager(shape_ops.frame, *calls)

  def test_gcd(self):
    traced = util.trace(util_ops.gcd, [1, 1])
    small = [(a, b) for a in range(13) for b in range(13)]
    for a, b in [*small, (2**31 - 1, 2**31 - 1), (46337**2, 46337 * 2)]:
      self.assertEqual(traced(a, b), math.gcd(a, b))


if __name__ == "__main__":
  test.main()
