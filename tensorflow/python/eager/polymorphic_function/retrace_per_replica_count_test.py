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
"""Tests that a `tf.function` keeps one trace per number of replicas."""

from absl.testing import parameterized

from tensorflow.python.distribute import loss_scale_test_util as util
from tensorflow.python.eager import def_function
from tensorflow.python.eager import test
from tensorflow.python.framework import ops


def _losses():
  return ops.convert_to_tensor(
      [
          util.nn.compute_average_loss([3.0, 3.0]),
          util.nn.scale_regularization_loss([1.0, 2.0]),
      ]
  )


class RetraceTest(util.TestCase):

  @parameterized.product(counts=[(2, 4), (4, 2)], jit_compile=[False, True])
  def test_second_strategy_gets_its_own_scale(self, counts, jit_compile):
    losses = def_function.function(_losses, jit_compile=jit_compile)
    for replicas in counts:
      self.assertAllClose(
          util.total(util.mirrored(replicas), losses), [3.0, 3.0]
      )
    self.assertAllClose(losses(), [3.0, 3.0])

  def test_count_read_in_cross_replica_context(self):
    @def_function.function
    def count():
      return util.getters.get_strategy().num_replicas_in_sync

    for replicas in (2, 4):
      with util.mirrored(replicas).scope():
        self.assertEqual(count(), replicas)

  def test_same_count_reuses_the_traces(self):
    losses = def_function.function(_losses)
    util.total(util.mirrored(2), losses)
    traces = losses.experimental_get_tracing_count()
    util.total(util.mirrored(2), losses)
    self.assertEqual(losses.experimental_get_tracing_count(), traces)

  def test_one_trace_without_a_strategy(self):
    losses = def_function.function(_losses)
    losses()
    def_function.function(lambda: losses())()
    util.total(util.getters.get_strategy(), losses)
    self.assertEqual(losses.experimental_get_tracing_count(), 1)


if __name__ == "__main__":
  test.main()
