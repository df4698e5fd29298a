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
"""Tests `compute_average_loss` on uneven batches, on two worker processes."""

import sys

from absl.testing import parameterized
import numpy as np

from tensorflow.python.data.ops import dataset_ops
from tensorflow.python.distribute import collective_all_reduce_strategy
from tensorflow.python.distribute import loss_scale_test_util as util
from tensorflow.python.eager import def_function
from tensorflow.python.eager import test

_ROWS = np.arange(1, 12, dtype=np.float32) ** 2


def _work():
  strategy = collective_all_reduce_strategy.CollectiveAllReduceStrategy()

  def batches(size, rows=11):
    dataset = dataset_ops.Dataset.from_tensor_slices(_ROWS[:rows]).batch(size)
    return strategy.experimental_distribute_dataset(dataset)

  def eager(x):
    losses = strategy.run(util.nn.compute_average_loss, (x,))
    return strategy.reduce("SUM", losses, None)

  @def_function.function
  def epoch(dataset):
    total = 0.0
    for x in dataset:
      total += eager(x)
    return total

  step = util.function(eager)
  xla = util.function(util.nn.compute_average_loss, jit_compile=True)
  util.report({
      "xla": [float(strategy.run(xla, (x,))) for x in batches(2, 2)],
      "eager": sum(float(eager(x)) for x in batches(5)),
      "traced": sum(float(step(x)) for x in batches(5)),
      "in a loop": float(epoch(batches(5))),
      # The first worker has two rows of each of these batches.
      "drawn early": [float(step(x)) for x in list(batches(4))],
  })


class MultiWorkerTest(util.TestCase):

  @classmethod
  def setUpClass(cls):
    super().setUpClass()
    cls.workers = util.run_workers(__file__)

  @parameterized.parameters("eager", "traced", "in a loop")
  def test_sum_of_the_batches_means(self, how):
    expected = sum(_ROWS[start:][:5].mean() for start in (0, 5, 10))
    for results in self.workers:
      self.assertAllClose(results[how], expected)

  def test_step_that_xla_compiles(self):
    total = sum(results["xla"][0] for results in self.workers)
    self.assertAllClose(total, _ROWS[:2].mean())

  def test_rows_of_a_later_batch_are_not_used(self):
    expected = [_ROWS[start:][:4].mean() for start in (0, 4, 8)]
    for results in self.workers:
      self.assertAllClose(results["drawn early"], expected)


if __name__ == "__main__":
  if "--worker" in sys.argv:
    _work()
  else:
    test.main()
