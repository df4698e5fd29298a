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
"""Tests that replicas leave the arrays behind a dataset as they are."""

from absl.testing import parameterized
import numpy as np

from tensorflow.python.data.ops import dataset_ops
from tensorflow.python.distribute import loss_scale_test_util as util
from tensorflow.python.eager import test
from tensorflow.python.framework import dtypes
from tensorflow.python.framework import tensor_spec
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import script_ops
from tensorflow.python.ops import while_loop

_BATCHES = 40


def _aligned_ones():
  """Batches that TensorFlow can take as they are, row by row."""
  memory = np.ones(_BATCHES * 64 + 16, "float32")
  start = -memory.ctypes.data % 64 // 4
  return memory[start:][:_BATCHES * 64].reshape(_BATCHES, 4, 16)


def _from_generator(batches):
  return dataset_ops.DatasetV2.from_generator(
      lambda: batches, output_signature=tensor_spec.TensorSpec([None, 16]))


def _loader(batches):
  def load(i):
    batch = script_ops.numpy_function(lambda i: batches[i], [i], dtypes.float32)
    batch.set_shape([4, 16])
    return batch

  return load


def _from_numpy_function(batches):
  return dataset_ops.DatasetV2.range(_BATCHES).map(_loader(batches))


def _cut_again(batches):
  return _from_generator(batches).map(lambda x: x[:2])


def _from_legacy_function(batches):
  indices = dataset_ops.DatasetV1.range(_BATCHES)
  return indices.map_with_legacy_function(_loader(batches))


class BorrowedBatchesTest(util.TestCase):

  @parameterized.parameters(_from_generator, _from_numpy_function, _cut_again,
                            _from_legacy_function)
  def test_arrays_are_not_overwritten(self, source):
    batches, strategy = _aligned_ones(), util.mirrored(2)
    iterator = iter(strategy.experimental_distribute_dataset(source(batches)))

    def step(total):
      # The second slice is free to be reused once the first is done with.
      first, second = strategy.experimental_local_results(next(iterator))
      return [total + math_ops.reduce_max(second + math_ops.reduce_max(first))]

    steps = util.function(lambda: while_loop.while_loop(
        lambda _: True, step, [0.0], maximum_iterations=_BATCHES))
    self.assertAllEqual(steps(), 2 * _BATCHES)
    self.assertAllEqual(batches, np.ones_like(batches))

  def test_a_pipeline_that_batches_afterwards_gets_no_stage(self):
    dataset = _from_generator(_aligned_ones()).batch(2)
    distributed = util.mirrored(2).experimental_distribute_dataset(dataset)
    (clone,) = distributed._cloned_datasets
    self.assertNotIn(b"Snapshot", clone._as_serialized_graph().numpy())


if __name__ == "__main__":
  test.main()
