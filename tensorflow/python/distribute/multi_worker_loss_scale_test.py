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
"""Tests loss scale after an early trace, on two worker processes."""

import sys

from absl.testing import parameterized
import numpy as np

from tensorflow.python.distribute import collective_all_reduce_strategy
from tensorflow.python.distribute import loss_scale_test_util as util
from tensorflow.python.eager import backprop
from tensorflow.python.eager import def_function
from tensorflow.python.eager import test
from tensorflow.python.framework import constant_op
from tensorflow.python.framework import ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import nn_ops
from tensorflow.python.ops import variables
from tensorflow.python.training import adam

_STEPS = 4
_FEATURES = np.random.RandomState(0).randn(8, 3).astype(np.float32)
_LABELS = np.random.RandomState(1).randn(8).astype(np.float32)


def _losses():
  return ops.convert_to_tensor(
      [
          util.nn.compute_average_loss([3.0, 3.0]),
          util.nn.scale_regularization_loss([1.0, 2.0]),
      ]
  )


def _train(strategy, rows, jit_compile):
  """Returns the gradient and the weights of each step on `rows`."""
  x, y = constant_op.constant(_FEATURES[rows]), constant_op.constant(
      _LABELS[rows]
  )
  with strategy.scope():
    weights = variables.Variable([0.5, -0.5, 1.0])
    # With a tiny epsilon, Adam would hide a wrong scale.
    optimizer = adam.AdamOptimizer(0.1, epsilon=0.1)

  @def_function.function(jit_compile=jit_compile)
  def gradient(w):
    with backprop.GradientTape() as tape:
      tape.watch(w)
      loss = util.nn.compute_average_loss((math_ops.matvec(x, w) - y) ** 2)
      loss += util.nn.scale_regularization_loss(0.1 * nn_ops.l2_loss(w))
    return tape.gradient(loss, w)

  def replica_step():
    value = gradient(weights.read_value())
    optimizer.apply_gradients([(value, weights)])
    return value

  gradient(weights.read_value())  # A smoke test before training.
  step = def_function.function(
      lambda: strategy.reduce("SUM", strategy.run(replica_step), None)
  )
  return [
      [step().numpy().tolist(), weights.numpy().tolist()] for _ in range(_STEPS)
  ]


def _work():
  strategy = collective_all_reduce_strategy.CollectiveAllReduceStrategy()
  rows = slice(strategy.cluster_resolver.task_id, None, 2)
  results = []
  for jit_compile in (False, True):
    early = def_function.function(_losses, jit_compile=jit_compile)
    late = def_function.function(_losses, jit_compile=jit_compile)
    results.append(
        {
            "outside first": [
                early().numpy().tolist(),
                util.total(strategy, early),
            ],
            "inside first": [
                util.total(strategy, late),
                late().numpy().tolist(),
            ],
            "training": _train(strategy, rows, jit_compile),
        }
    )
  util.report(results)


class MultiWorkerTest(util.TestCase):

  @classmethod
  def setUpClass(cls):
    super().setUpClass()
    cls.workers = util.run_workers(__file__)

  @parameterized.product(
      order=["outside first", "inside first"], jit_compile=[False, True]
  )
  def test_loss_is_right_in_both_places(self, order, jit_compile):
    for results in self.workers:
      self.assertAllClose(results[jit_compile][order], np.full((2, 2), 3.0))

  @parameterized.parameters(False, True)
  def test_training_matches_one_device(self, jit_compile):
    expected = _train(util.getters.get_strategy(), slice(None), False)
    for results in self.workers:
      self.assertAllClose(results[jit_compile]["training"], expected, atol=1e-5)


if __name__ == "__main__":
  if "--worker" in sys.argv:
    _work()
  else:
    test.main()
