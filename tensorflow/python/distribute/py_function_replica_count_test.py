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
"""Tests the number of replicas that the body of a `tf.py_function` sees."""

import warnings

from absl.testing import parameterized

from tensorflow.python.data.ops import dataset_ops
from tensorflow.python.distribute import loss_scale_test_util as util
from tensorflow.python.eager import backprop
from tensorflow.python.eager import def_function
from tensorflow.python.eager import test
from tensorflow.python.framework import constant_op
from tensorflow.python.framework import dtypes
from tensorflow.python.framework import errors
from tensorflow.python.ops import script_ops


def _in_py_function(body, *args):
  return script_ops.eager_py_func(body, args, dtypes.float32)


def _loss(weight=1.0):
  return util.nn.compute_average_loss(weight * constant_op.constant([3.0, 3.0]))


def _count():
  return float(util.getters.get_strategy().num_replicas_in_sync)


class _Metric:

  def update_state(self, body):
    self.value = _in_py_function(body)
    return self.result()

  def result(self):
    return self.value


class PyFunctionTest(util.TestCase):

  @parameterized.parameters(1, 2, 4)
  def test_loss(self, replicas):
    total = util.total(util.mirrored(replicas), lambda: _in_py_function(_loss))
    self.assertAllClose(total, 3.0)

  def test_eager_run(self):
    strategy = util.mirrored(2)
    losses = strategy.run(lambda: _in_py_function(_loss))
    self.assertAllClose(strategy.reduce("SUM", losses, None), 3.0)

  def test_gradient(self):
    def gradient():
      weight = constant_op.constant(1.0)
      with backprop.GradientTape() as tape:
        tape.watch(weight)
        loss = _in_py_function(_loss, weight)
      return tape.gradient(loss, weight)

    self.assertAllClose(util.total(util.mirrored(2), gradient), 3.0)

  def test_nested_functions(self):
    traced = def_function.function(lambda: _in_py_function(_loss))
    self.assertAllClose(traced(), 3.0)
    total = util.total(util.mirrored(2), lambda: _in_py_function(traced))
    self.assertAllClose(total, 3.0)

  def test_metric_is_not_scaled(self):
    for body in (_loss, lambda: _in_py_function(_loss)):
      total = util.total(
          util.mirrored(2), lambda f=body: _Metric().update_state(f)
      )
      self.assertAllClose(total / 2, 3.0)

  def test_update_state_of_another_class_is_scaled(self):
    class Agent:

      def update_state(self):
        return _in_py_function(_loss)

    self.assertAllClose(util.total(util.mirrored(2), Agent().update_state), 3.0)

  def test_default_strategy_works_and_counts_its_own_replica(self):
    def body():
      default = util.getters.get_strategy()
      dataset = dataset_ops.Dataset.from_tensors(1.0)
      (one,) = default.experimental_distribute_dataset(dataset)
      with default.scope():
        return one * default.reduce("SUM", default.run(_loss), None)

    with warnings.catch_warnings():
      warnings.filterwarnings("error", ".*num_replicas_in_sync")
      self.assertEqual(
          util.total(util.mirrored(2), lambda: _in_py_function(body)), 6.0
      )

  def test_another_strategy_has_its_own_count(self):
    inner = util.mirrored(3)

    def body():
      with inner.scope():
        return _count()

    self.assertEqual(
        util.total(util.mirrored(2), lambda: _in_py_function(body)), 6.0
    )

  @parameterized.parameters(
      lambda ctx: ctx.all_reduce("SUM", 3.0),
      lambda ctx: ctx.all_gather(constant_op.constant([3.0]), 0)[0],
      lambda ctx: ctx.merge_call(lambda _: 3.0),
  )
  def test_collective_warns(self, collective):
    def body():
      return collective(util.getters.get_replica_context())

    for fn in (_in_py_function, _Metric().update_state):
      with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        self.assertEqual(
            util.total(util.mirrored(1), lambda f=fn: f(body)), 3.0
        )
        self.assertNotIn("py_function", str([w.message for w in caught]))
        self.assertEqual(
            util.total(util.mirrored(2), lambda f=fn: f(body)), 6.0
        )
      self.assertRegex(
          str([w.message for w in caught]),
          "ReplicaCountWarning.*cannot span the 2 replicas",
      )

  def test_strategy_without_a_count(self):
    with util.uncounted_replica():
      self.assertEqual(_in_py_function(lambda: 3.0), 3.0)

  def test_body_is_still_outside_the_strategy(self):
    def body():
      return float(util.getters.has_strategy())

    self.assertEqual(
        util.total(util.mirrored(2), lambda: _in_py_function(body)), 0.0
    )

  def test_count_does_not_outlive_a_failing_body(self):
    def fail():
      raise ValueError("expected")

    outside = def_function.function(lambda: _in_py_function(_loss))
    strategy = util.mirrored(2)
    for _ in range(8):  # The executor picks the thread.
      with self.assertRaisesRegex(errors.OpError, "expected"):
        util.total(strategy, lambda: _in_py_function(fail))
      self.assertAllClose(outside(), 3.0)


if __name__ == "__main__":
  test.main()
