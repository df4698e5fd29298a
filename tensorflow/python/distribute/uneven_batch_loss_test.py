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
"""Tests `compute_average_loss` on batches that are split unevenly."""

from absl.testing import parameterized
import numpy as np

from tensorflow.python.data.ops import dataset_ops
from tensorflow.python.distribute import loss_scale_test_util as util
from tensorflow.python.distribute import values
from tensorflow.python.eager import backprop
from tensorflow.python.eager import test
from tensorflow.python.framework import constant_op
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import cond
from tensorflow.python.ops import math_ops
from tensorflow.python.saved_model import load
from tensorflow.python.saved_model import save
from tensorflow.python.trackable import autotrackable

_ROWS = np.arange(1, 12, dtype=np.float32) ** 2


def _average(x):
  return util.nn.compute_average_loss(x)


def _gradient(loss):
  def gradient(x):
    scale = constant_op.constant(1.0)
    with backprop.GradientTape() as tape:
      tape.watch(scale)
      value = loss(scale * x)
    return tape.gradient(value, scale)

  return gradient


def _in_cond(x):
  always = math_ops.reduce_sum(x) >= 0
  return cond.cond(always, lambda: _average(x), lambda: 0.0)


def _split(*parts):
  return values.PerReplica([constant_op.constant(part) for part in parts])


def _step(strategy, fn):
  return lambda *args: strategy.reduce("SUM", strategy.run(fn, args), None)


class UnevenBatchLossTest(util.TestCase):

  def test_a_replicas_trace_can_be_saved(self):
    average, x = util.function(_average), constant_op.constant([1.0, 3.0])
    root = autotrackable.AutoTrackable()

    def trace(x):
      root.average = average.get_concrete_function(x)

    util.mirrored(2).run(trace, (_split([1.0, 3.0], [5.0, 7.0]),))
    folder = self.create_tempdir().full_path
    save.save(root, folder)
    self.assertAllEqual(load.load(folder).average(x), 1.0)

  @parameterized.product(
      nest=[
          lambda: _average,
          lambda: _in_cond,
          lambda: util.function(util.function(_in_cond)),
          lambda: util.function(_average, jit_compile=True),
      ],
      traced=[False, True],
  )
  def test_no_trace_keeps_an_old_number(self, nest, traced):
    strategy = util.mirrored(2)
    step = _step(strategy, _gradient(nest()))
    step = util.function(step) if traced else step
    for end in (4, 3, 2):  # The first replica always has two rows.
      batch = _split(_ROWS[:2], _ROWS[2:end])
      self.assertAllClose(step(batch), _ROWS[:end].mean())

  def test_iterator_in_the_function(self):
    strategy = util.mirrored(3)
    dataset = dataset_ops.Dataset.from_tensor_slices((_ROWS, _ROWS)).batch(5)
    batches = iter(strategy.experimental_distribute_dataset(dataset))
    step = _step(strategy, lambda x, _: _average(x))
    next_step = util.function(lambda: step(*next(batches)))
    for start in (0, 5, 10):
      self.assertAllClose(next_step(), _ROWS[start:][:5].mean())

  def test_nested_function_outside_the_strategy(self):
    loss = util.function(_average)
    _step(util.mirrored(2), lambda x: loss(x))(_split(_ROWS[:2], _ROWS[2:3]))
    self.assertAllClose(loss(_ROWS[:2]), 2.5)
    unsplit = util.total(util.mirrored(2), lambda: loss(_ROWS[:2]))
    self.assertAllClose(unsplit, 2.5)

  def test_even_batch_keeps_its_bits(self):
    parts = np.random.RandomState(0).rand(3, 7).astype(np.float32)
    strategy = util.mirrored(3)
    loss = util.function(_average)
    found = strategy.run(lambda x: loss(x), (_split(*parts),)).values
    given = [util.nn.compute_average_loss(x, None, 21) for x in parts]
    self.assertAllEqual(found, given)

  @parameterized.named_parameters(
      ("constant_of_that_length", lambda *_: array_ops.ones(2) * 3, 3.0),
      ("more_rows", lambda x, _: array_ops.tile(x, [2]), 2.5 / 2 + 9 / 2),
  )
  def test_other_rows_keep_their_number(self, terms, expected):
    batch = _split(_ROWS[:2], _ROWS[2:3])
    step = _step(util.mirrored(2), lambda *args: _average(terms(*args)))
    self.assertAllClose(util.function(step)(batch, batch), expected)

  def test_other_rows_that_a_branch_captures_keep_their_number(self):
    def loss(x):
      fixed, always = array_ops.ones(2) * 3, math_ops.reduce_sum(x) >= 0
      return cond.cond(always, lambda: _average(2 * fixed), lambda: 0.0)

    step = util.function(_step(util.mirrored(2), loss))
    self.assertAllClose(step(_split(_ROWS[:2], _ROWS[2:3])), 6.0)

  def test_arguments_that_disagree_keep_their_number(self):
    uneven, even = _split(_ROWS[:2], _ROWS[2:3]), _split(_ROWS[:2], _ROWS[2:4])
    step = _step(util.mirrored(2), lambda _, x: _average(x))
    self.assertAllClose(step(uneven, even), _ROWS[:4].mean())


if __name__ == "__main__":
  test.main()
