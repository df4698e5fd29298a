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
"""Tests `atrous_conv2d_transpose` with tensors in its `output_shape`."""

from tensorflow.python.ops import nn_ops
from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.platform import test


class AtrousTransposeChannelsTest(util.TestCase):
  def test_channels(self):
    def fn(x, w, channels):
      shape = [2, 5, 6, channels]
      return nn_ops.atrous_conv2d_transpose(x, w, shape, 2, "SAME")

    x = util.uniform(2, 5, 6, 3)
    calls = [[x, util.uniform(2, 3, n, 3), n] for n in (1, 4)]
    self.assertLikeEager(fn, *calls)
    self.assertFailsWhenRun("depth", fn, x, util.uniform(2, 3, 4, 3), 5)


if __name__ == "__main__":
  test.main()
