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
import tensorflow as tf


def _traced(fn, specs, jit_compile):
  return tf.function(fn, specs, jit_compile=jit_compile, autograph=False)


def _weighted(losses, weights):
  with tf.GradientTape() as tape:
    tape.watch([losses, weights])
    loss = tf.nn.compute_average_loss(losses, weights, global_batch_size=5)
  return loss, tape.gradient(loss, [losses, weights])


@parameterized.named_parameters(("function", False), ("xla", True))
class UnknownRankTest(tf.test.TestCase, parameterized.TestCase):

  def test_every_rank_of_weights(self, jit_compile):
    rng = np.random.RandomState(0)
    pairs = [((3,), w) for w in [(), (1,), (3,), (3, 1), (2, 1, 3)]]
    pairs += [((3, 2), w) for w in [(), (3,), (3, 1), (3, 2), (3, 2, 1)]]
    pairs += [((3, 4, 2), (2,)), ((0,), (0,)), ((0, 2), (0,)), ((0,), (0, 1))]
    unknown = _traced(_weighted, [tf.TensorSpec(None)] * 2, jit_compile)
    for shapes in pairs:
      args = [tf.constant(rng.random_sample(s), tf.float32) for s in shapes]
      self.assertAllClose(
          unknown(*args), _weighted(*args), msg=f"shapes {shapes}"
      )

  def test_every_mix_of_known_and_unknown(self, jit_compile):
    losses, weights = tf.ones([3, 2]), tf.constant([1.0, 2.0, 3.0])
    for shapes in itertools.product(
        [[3, 2], [None, None], None], [[3], [None], None]
    ):
      specs = [tf.TensorSpec(shape) for shape in shapes]
      loss = _traced(
          lambda x, w: tf.nn.compute_average_loss(x, w), specs, jit_compile
      )
      self.assertAllClose(loss(losses, weights), 4.0, msg=f"shapes {shapes}")

  def test_every_form_of_weights(self, jit_compile):
    forms = (2, [1, 3], [True, False], np.array([[1.0], [3.0]]), tf.Variable(2))

    def losses(x):
      return [tf.nn.compute_average_loss(x, weights) for weights in forms]

    traced = _traced(losses, [tf.TensorSpec(None)], jit_compile)
    self.assertAllClose(traced([1.0, 2.0]), [3.0, 3.5, 0.5, 3.5, 3.0])

  def test_weights_that_fail_eagerly_still_fail(self, jit_compile):
    traced = _traced(_weighted, [tf.TensorSpec(None)] * 2, jit_compile)
    for shape in [(2,), (3, 2)]:
      with self.assertRaises(tf.errors.InvalidArgumentError):
        traced(tf.ones([3]), tf.ones(shape))

  def test_global_batch_size(self, jit_compile):
    loss = _traced(
        lambda n: tf.nn.compute_average_loss([1.0, 2.0], global_batch_size=n),
        [tf.TensorSpec(None, tf.int64)],
        jit_compile,
    )
    self.assertAllClose(loss(4), 0.75)
    with self.assertRaises(tf.errors.InvalidArgumentError):
      loss([4, 4])

  def test_regularization_loss(self, jit_compile):
    loss = _traced(
        tf.nn.scale_regularization_loss, [tf.TensorSpec(None)], jit_compile
    )
    for shape in [(), (0,), (2, 3)]:
      self.assertAllClose(loss(tf.ones(shape)), np.prod(shape))


if __name__ == "__main__":
  tf.test.main()
