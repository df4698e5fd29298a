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
"""Tests products whose constants alone overflow or underflow."""

import numpy as np

from tensorflow.python.ops import array_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import values_test_util as util
from tensorflow.python.platform import test


class ExtremeFactorsTest(util.TestCase):

  def test_half_precision(self):
    cases = {
        "twice": lambda x: x * 256.0 * 256.0,
        "from the left": lambda x: 256.0 * (256.0 * x),
        "three times": lambda x: x * 50.0 * 50.0 * 50.0,
        "divisor": lambda x: x / 1e-5,
        "both": lambda x: x * 300.0 / 0.002,
        "functions": lambda x: math_ops.divide(math_ops.multiply(x, 300), 2e-3),
        "reshaped": lambda x: array_ops.reshape(x * 256.0, [1, 2]) * 256.0,
        "gradient": util.gradient(lambda x: x / 1e-5, [1e-3, 1e-3]),
    }
    self.assertKeepValues(cases, np.float16([0.0, 1e-3]), rtol=4e-3)

  def test_single_precision(self):
    self.assertKeepValues(
        {"overflow": lambda x: x * 1e25 * 1e25}, np.float32([0.0, 1e-30])
    )
    cases = {
        "underflow": lambda x: x * 1e-25 * 1e-25,
        "divisors": lambda x: x / 1e25 / 1e25,
        "large divisor": lambda x: x / 3e38,
        "dividend": lambda x: 1e25 / x * 1e25,
        "of a product": lambda x: 1e25 / (x * 1e-25),
    }
    self.assertKeepValues(cases, np.float32([1e30, -2e30]))

  def test_other_graphs_get_no_node(self):
    cases = {
        "one factor": lambda x: x * 60000.0,
        "in range": lambda x: x * 255.0 * 255.0,
        "cancelling": lambda x: x * 1000.0 / 1000.0,
        "divisor": lambda x: x / 32768.0,
        "dividend": lambda x: 1e-5 / x,
        "zero": lambda x: x * 256.0 * 0.0,
        "infinite": lambda x: x * 256.0 * np.inf,
    }
    self.assertKeepGraphs(cases, np.float16([1.0]))


if __name__ == "__main__":
  test.main()
