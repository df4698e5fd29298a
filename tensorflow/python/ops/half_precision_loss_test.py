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
"""Tests that losses are summed and divided in float32 at least."""

from absl.testing import parameterized
import numpy as np

from tensorflow.python.distribute import loss_scale_test_util as util
from tensorflow.python.eager import backprop
from tensorflow.python.eager import test
from tensorflow.python.framework import constant_op
from tensorflow.python.framework import dtypes
from tensorflow.python.framework import extension_type
from tensorflow.python.framework import ops
from tensorflow.python.framework import tensor_conversion_registry
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops.ragged import ragged_factory_ops
from tensorflow.python.util import dispatch

_Tensor = next(c for c in ops.EagerTensor.__mro__ if c.__name__ == "Tensor")
_MODES = (
    ("eager", lambda fn: fn),
    ("function", util.function),
    ("xla", lambda fn: util.function(fn, jit_compile=True)),
)


class _Padded(extension_type.ExtensionType):
  """Has a sum of its own, which leaves out the last value, and no dtype."""

  __name__ = "half_precision_loss_test.Padded"
  values: _Tensor


@dispatch.dispatch_for_api(math_ops.reduce_sum, {"input_tensor": _Padded})
def _sum(input_tensor, axis=None, keepdims=False, name=None):
  return math_ops.reduce_sum(input_tensor.values[:-1], axis, keepdims, name)


class _Boxed(extension_type.ExtensionType):
  """Converts to a tensor, and has no dtype."""

  __name__ = "half_precision_loss_test.Boxed"
  values: _Tensor


tensor_conversion_registry.register_tensor_conversion_function(
    _Boxed, lambda boxed, *args, **kwargs: boxed.values
)


def _full(count, value, dtype):
  return math_ops.cast(array_ops.fill([count], value), dtype)


@parameterized.named_parameters(*_MODES)
class HalfPrecisionTest(util.TestCase):

  def assert_rounded(self, actual, expected, dtype):
    self.assertEqual(actual.dtype, dtype)
    self.assertAllEqual(actual, math_ops.cast(expected, dtype))

  def test_sum_beyond_float16(self, mode):
    loss = mode(util.nn.compute_average_loss)(_full(4096, 30.0, dtypes.float16))
    self.assert_rounded(loss, 30.0, dtypes.float16)

  def test_count_that_bfloat16_cannot_hold(self, mode):
    loss = mode(util.nn.compute_average_loss)(_full(257, 3.0, dtypes.bfloat16))
    self.assert_rounded(loss, 3.0, dtypes.bfloat16)

  def test_weighted_loss_beyond_float16(self, mode):
    losses = _full(4, 1000.0, dtypes.float16)
    loss = mode(util.nn.compute_average_loss)(losses, [100.0, 0.0, 0.0, 0.0])
    self.assert_rounded(loss, 25000.0, dtypes.float16)

  def test_batch_size_beyond_float16(self, mode):
    def loss_and_gradient(losses):
      with backprop.GradientTape() as tape:
        tape.watch(losses)
        loss = util.nn.compute_average_loss(losses, global_batch_size=70000)
      return loss, tape.gradient(loss, losses)

    loss, gradient = mode(loss_and_gradient)(_full(7, 1000.0, dtypes.float16))
    self.assert_rounded(loss, 0.1, dtypes.float16)
    self.assert_rounded(gradient, [1 / 70000] * 7, dtypes.float16)

  def test_regularization_sum_beyond_float16(self, mode):
    strategy = util.mirrored(2)
    half = _full(2048, 30.0, dtypes.float16)
    whole = array_ops.concat([half, half], 0)
    for losses in (whole, [half, half]):
      scale = mode(util.nn.scale_regularization_loss)
      shares = strategy.run(lambda f=scale, x=losses: f(x))
      self.assert_rounded(shares.values[0], 61440.0, dtypes.float16)

  def test_other_dtypes_keep_their_bits(self, mode):
    def formula(x):
      total = math_ops.reduce_sum(x)
      return math_ops.div_no_nan(total, math_ops.cast(1024, x.dtype)), total / 1

    def ours(x):
      return util.nn.compute_average_loss(x), util.nn.scale_regularization_loss(
          x
      )

    values = np.random.RandomState(0).rand(1024) * 100
    for dtype in (np.float32, np.float64):
      x = constant_op.constant(values.astype(dtype))
      for actual, expected in zip(mode(ours)(x), mode(formula)(x)):
        self.assert_rounded(actual, expected, x.dtype)

  def test_other_inputs_keep_their_types(self, mode):
    def ours():
      return (
          util.nn.compute_average_loss([1, 2]),
          util.nn.scale_regularization_loss([]),
          util.nn.scale_regularization_loss(
              ragged_factory_ops.constant([[1.0], [2.0]])
          ),
      )

    average, empty, ragged = mode(ours)()
    self.assert_rounded(average, 1.5, dtypes.float64)
    self.assert_rounded(empty, 0.0, dtypes.float32)
    self.assert_rounded(ragged, 3.0, dtypes.float32)

  def test_extension_types(self, mode):
    scale = mode(util.nn.scale_regularization_loss)
    for dtype in (dtypes.float32, dtypes.float16):
      values = _full(3, 2.0, dtype)
      self.assert_rounded(scale(_Padded(values)), 4.0, dtype)
      self.assert_rounded(scale(_Boxed(values)), 6.0, dtype)


if __name__ == "__main__":
  test.main()
