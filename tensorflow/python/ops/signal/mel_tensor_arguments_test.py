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
"""Tests `linear_to_mel_weight_matrix` with tensors for its arguments."""

from absl.testing import parameterized

from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.ops.signal import mel_ops
from tensorflow.python.platform import test


def _weights(bins, lower, upper):
  return mel_ops.linear_to_mel_weight_matrix(bins, 17, 8000, lower, upper)


class MelTensorArgumentsTest(util.TestCase):
  def test_tensors(self):
    self.assertLikeEager(_weights, [4, 100.0, 3000.0], [6, 0.0, 4000.0])

  @parameterized.parameters(
    ("must be positive", 0, 100.0, 3000.0),
    ("non-negative", 4, -1.0, 3000.0),
    ("less than upper", 4, 100.0, 100.0),
    ("Nyquist", 4, 100.0, 4001.0),
  )
  def test_checks(self, message, *args):
    self.assertFailsWhenRun(message, _weights, *args)
    with self.assertRaises(ValueError):
      _weights(*args)


if __name__ == "__main__":
  test.main()
