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
"""Tests that traced loss scaling takes whatever the eager one takes."""

import itertools

from absl.testing import parameterized
import numpy as np

from tensorflow.python.distribute import loss_scale_test_util as util
from tensorflow.python.eager import backprop
from tensorflow.python.eager import test
from tensorflow.python.framework import constant_op
from tensorflow.python.framework import dtypes
from tensorflow.python.framework import errors
from tensorflow.python.framework import tensor_spec
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import variables


def _traced(fn, specs, jit_compile):
  return util.function(fn, jit_compile, input_signature=specs)


def _weighted(losses, weights):
  with backprop.GradientTape() as tape:
    tape.watch([losses, weights])
    loss = util.nn.compute_average_loss(losses, weights, global_batch_size=5)
  return loss, tape.gradient(loss, [losses, weights])


@parameterized.named_parameters(("function", False), ("xla", True))
class UnknownRankTest(util.TestCase):

  def test_every_rank_of_weights(self, jit_compile):
    rng = np.random.RandomState(0)
    pairs = [((3,), w) for w in [(), (1,), (3,), (3, 1), (2, 1, 3)]]
    pairs += [((3, 2), w) for w in [(), (3,), (3, 1), (3, 2), (3, 2, 1)]]
    pairs += [((3, 4, 2), (2,)), ((0,), (0,)), ((0, 2), (0,)), ((0,), (0, 1))]
    unknown = _traced(
        _weighted, [tensor_spec.TensorSpec(None)] * 2, jit_compile
    )
    for shapes in pairs:
      args = [
          constant_op.constant(rng.random_sample(s), dtypes.float32)
          for s in shapes
      ]
      self.assertAllClose(
          unknown(*args), _weighted(*args), msg=f"shapes {shapes}"
      )

  def test_every_mix_of_known_and_unknown(self, jit_compile):
    losses, weights = array_ops.ones([3, 2]), constant_op.constant(
        [1.0, 2.0, 3.0]
    )
    for shapes in itertools.product(
        [[3, 2], [None, None], None], [[3], [None], None]
    ):
      specs = [tensor_spec.TensorSpec(shape) for shape in shapes]
      loss = _traced(
          lambda x, w: util.nn.compute_average_loss(x, w), specs, jit_compile
      )
      self.assertAllClose(loss(losses, weights), 4.0, msg=f"shapes {shapes}")

  def test_every_form_of_weights(self, jit_compile):
    forms = (
        2,
        [1, 3],
        [True, False],
        np.array([[1.0], [3.0]]),
        variables.Variable(2),
    )

    def losses(x):
      return [util.nn.compute_average_loss(x, weights) for weights in forms]

    traced = _traced(losses, [tensor_spec.TensorSpec(None)], jit_compile)
    self.assertAllClose(traced([1.0, 2.0]), [3.0, 3.5, 0.5, 3.5, 3.0])

  def test_weights_that_fail_eagerly_still_fail(self, jit_compile):
    traced = _traced(_weighted, [tensor_spec.TensorSpec(None)] * 2, jit_compile)
    for shape in [(2,), (3, 2)]:
      with self.assertRaises(errors.InvalidArgumentError):
        traced(array_ops.ones([3]), array_ops.ones(shape))

  def test_regularization_loss(self, jit_compile):
    loss = _traced(
        util.nn.scale_regularization_loss,
        [tensor_spec.TensorSpec(None)],
        jit_compile,
    )
    for shape in [(), (0,), (2, 3)]:
      self.assertAllClose(loss(array_ops.ones(shape)), np.prod(shape))


if __name__ == "__main__":
  test.main()
