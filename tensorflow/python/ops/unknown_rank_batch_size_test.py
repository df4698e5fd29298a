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
"""Tests a traced `global_batch_size` of unknown rank."""

from absl.testing import parameterized
import numpy as np

from tensorflow.python.distribute import loss_scale_test_util as util
from tensorflow.python.eager import test
from tensorflow.python.framework import constant_op
from tensorflow.python.framework import dtypes
from tensorflow.python.framework import errors
from tensorflow.python.framework import tensor_spec
from tensorflow.python.ops import variables


@parameterized.named_parameters(("function", False), ("xla", True))
class UnknownRankBatchSizeTest(util.TestCase):

  def test_global_batch_size(self, jit_compile):
    loss = util.function(
        lambda n: util.nn.compute_average_loss([1.0, 2.0], global_batch_size=n),
        jit_compile,
        input_signature=[tensor_spec.TensorSpec(None, dtypes.int64)],
    )
    self.assertAllClose(loss(4), 0.75)
    with self.assertRaises(errors.InvalidArgumentError):
      loss([4, 4])

  def test_other_forms(self, jit_compile):
    sizes = (4, np.int64(4), constant_op.constant(4), variables.Variable(4))

    def losses():
      return [util.nn.compute_average_loss([1.0, 2.0], None, n) for n in sizes]

    self.assertAllClose(util.function(losses, jit_compile)(), [0.75] * 4)


if __name__ == "__main__":
  test.main()
