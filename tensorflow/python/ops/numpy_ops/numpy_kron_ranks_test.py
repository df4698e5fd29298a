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
"""Tests `kron` on arrays of different ranks and unknown sizes."""

from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.ops.numpy_ops import np_math_ops
from tensorflow.python.platform import test


class NumpyKronRanksTest(util.TestCase):
  def test_ranks(self):
    vector, matrix = util.uniform(4), util.uniform(2, 3)
    self.assertLikeEager(np_math_ops.kron, [vector, matrix], [[1.0], matrix.T])
    self.assertLikeEager(np_math_ops.kron, [matrix, vector])


if __name__ == "__main__":
  test.main()
