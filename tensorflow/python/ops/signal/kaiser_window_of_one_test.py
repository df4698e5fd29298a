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
"""Tests `kaiser_window` with a length that is only known when it runs."""

from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.ops.signal import window_ops
from tensorflow.python.platform import test


class KaiserWindowOfOneTest(util.TestCase):
  def test_lengths(self):
    self.assertLikeEager(window_ops.kaiser_window, [5], [2], [1])

  def test_derived_window(self):
    self.assertLikeEager(window_ops.kaiser_bessel_derived_window, [6], [2])


if __name__ == "__main__":
  test.main()
