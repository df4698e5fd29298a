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
"""Tests workers that also make a `MirroredStrategy` of their own."""

import sys

from tensorflow.python.distribute import collective_all_reduce_strategy
from tensorflow.python.distribute import loss_scale_test_util as util
from tensorflow.python.eager import test
from tensorflow.python.ops import array_ops


def _sum(strategy, value, size):
  def replica():
    context = util.getters.get_replica_context()
    return context.all_reduce("SUM", array_ops.fill([size], value))

  step = util.function(lambda: strategy.run(replica))
  return strategy.experimental_local_results(step())[0].numpy().tolist()


def _work():
  cluster = collective_all_reduce_strategy.CollectiveAllReduceStrategy()
  index = cluster.cluster_resolver.task_id
  value = 10.0**index
  sums = [_sum(cluster, value, 1), _sum(util.mirrored(2), value, 2)]
  if index == 1:
    sums.append(_sum(util.mirrored(3), value, 1))
  sums.append(_sum(cluster, value, 3))
  util.report(sums)


class MultiWorkerCollectiveKeysTest(test.TestCase):

  def test_local_strategies_stay_apart_and_workers_agree(self):
    first, second = util.run_workers(__file__)
    self.assertEqual(first, [[11], [2, 2], [11, 11, 11]])
    self.assertEqual(second, [[11], [20, 20], [30], [11, 11, 11]])


if __name__ == "__main__":
  if "--worker" in sys.argv:
    _work()
  else:
    test.main()
