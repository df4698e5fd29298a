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
"""Tests the lower tail of `ndtri` under XLA."""

from absl.testing import parameterized
import numpy as np

from tensorflow.python.framework import ops
from tensorflow.python.ops import gen_math_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import values_test_util as util
from tensorflow.python.platform import test


class NormalQuantileUnderXlaTest(util.TestCase):

  @parameterized.parameters(
      (np.float32, np.logspace(-36, -4, 33), 1e-4),
      (np.float64, np.logspace(-300, -8, 33), 1e-10),
  )
  def test_tail(self, dtype, p, rtol):
    cases = {
        "ndtri": math_ops.ndtri,
        "erfcinv": math_ops.erfcinv,
        "gradient": util.gradient(math_ops.ndtri),
    }
    self.assertKeepValues(cases, p.astype(dtype), rtol)

  def test_other_values_stay_as_they_are(self):
    p = ops.convert_to_tensor([-1, 0, 1e-3, 0.3, 0.5, 1, 2, np.nan])
    for wrap in (lambda fn: fn, util.gradient):
      self.assertAllEqual(
          util.function(wrap(math_ops.ndtri), xla=True)(p),
          util.function(wrap(gen_math_ops.ndtri), xla=True)(p),
      )

  def test_graphs_without_xla_get_no_node(self):
    self.assertEqual(
        util.op_types(math_ops.ndtri, 0.5), ["Placeholder", "Ndtri", "Identity"]
    )


if __name__ == "__main__":
  test.main()
