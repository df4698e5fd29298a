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
"""Tests several `MirroredStrategy` objects in one process."""

import numpy as np

from tensorflow.python.distribute import loss_scale_test_util as util
from tensorflow.python.distribute import mirrored_strategy
from tensorflow.python.eager import test
from tensorflow.python.ops import array_ops


def _group_key(strategy):
  keys = strategy.extended._collective_keys
  (key,) = keys._instance_key_table
  return key


class DistinctCollectiveKeysTest(util.TestCase):

  def assert_sums(self, strategy, size):
    def replica():
      context = util.getters.get_replica_context()
      return context.all_reduce("SUM", array_ops.ones([size]))

    step = util.function(lambda: strategy.run(replica))
    count = strategy.num_replicas_in_sync
    self.assertAllEqual(
        strategy.experimental_local_results(step()),
        np.full([count, size], count),
    )

  def test_tensors_of_another_size(self):
    first, second = util.mirrored(2), util.mirrored(2)
    for strategy, size in (first, 3), (second, 5), (first, 7), (second, 2):
      self.assert_sums(strategy, size)

  def test_other_devices(self):
    for devices in "01", "012", "23", "10":
      strategy = mirrored_strategy.MirroredStrategy(
          [f"CPU:{i}" for i in devices]
      )
      self.assert_sums(strategy, 3)

  def test_keys_are_distinct(self):
    # Before 2.13 only GPUs would use them.
    keys = {_group_key(util.mirrored(2)) for _ in range(3)}
    self.assertLen(keys, 3)

  def test_base_of_a_subclass_decides(self):
    class Own(mirrored_strategy.MirroredStrategy):
      _collective_key_base = 7000

    strategy = Own(["CPU:0", "CPU:1"])
    self.assertEqual(_group_key(strategy), 7001)
    self.assert_sums(strategy, 3)


if __name__ == "__main__":
  test.main()
