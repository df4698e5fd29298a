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
"""Tests `histogram_fixed_width` under XLA."""

import numpy as np

from tensorflow.python.ops import histogram_ops
from tensorflow.python.ops import xla_lowering_test_util as util
from tensorflow.python.platform import test


class XlaHistogramTest(util.TestCase):
  def test_values_on_the_edges_of_bins(self):
    self.assertLikeKernel(
        lambda x: histogram_ops.histogram_fixed_width(x, np.r_[0.1, 2.2], 21),
        np.arange(-3, 30) / 10,
    )


if __name__ == "__main__":
  test.main()
