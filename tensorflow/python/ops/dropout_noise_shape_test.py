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
"""Tests `None` in the `noise_shape` of dropout, for unknown dimensions."""

from absl.testing import parameterized

from tensorflow.python.ops import array_ops
from tensorflow.python.ops import nn_ops
from tensorflow.python.ops import tracing_test_util as util
from tensorflow.python.platform import test


class DropoutNoiseShapeTest(util.TestCase):
  @parameterized.named_parameters(
    ("list", lambda x: [None, 1, None]),
    ("with_a_tensor", lambda x: (None, 1, array_ops.shape(x)[2])),
    ("tensor_shape", lambda x: x.shape[:1].concatenate([1, None])),
  )
  def test_noise_shape(self, noise_shape):
    def fn(x):
      return nn_ops.stateless_dropout(x, 0.5, [1, 2], None, noise_shape(x))

    calls = [util.uniform(2, 3, 4)], [util.uniform(5, 2, 3)]
    self.assertLikeEager(fn, *calls, xla=False)


if __name__ == "__main__":
  test.main()
