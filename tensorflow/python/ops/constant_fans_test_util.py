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
"""Tests of `_compute_fans`, for each module that has one."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorflow.python.framework import constant_op
from tensorflow.python.framework import dtypes
from tensorflow.python.framework import ops
from tensorflow.python.framework import tensor_shape
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import initializer_test_util
from tensorflow.python.ops import resource_variable_ops

_ERROR = "^Cannot compute fan_in/fan_out"

# Name in snake case, name in camel case, variance at fans of 64 and 256.
_FAMILY = (
  ("glorot_uniform", "GlorotUniform", 2 / 320),
  ("glorot_normal", "GlorotNormal", 2 / 320),
  ("he_uniform", "HeUniform", 2 / 64),
  ("he_normal", "HeNormal", 2 / 64),
  ("lecun_uniform", "LecunUniform", 1 / 64),
  ("lecun_normal", "LecunNormal", 1 / 64),
  ("VarianceScaling", "VarianceScaling", 1 / 64),
)


class ConstantFansTests(initializer_test_util.InitializerTests):
  """Tests for any `module` that has initializers and a `_compute_fans`."""

  def fans(self, shape: Any) -> Any:
    return self.module._compute_fans(shape)  # pylint: disable=protected-access

  def assert_fans(self, shape: Any, expected: tuple[int, int]) -> None:
    fans = self.fans(shape)
    self.assertEqual(fans, expected)
    self.assertEqual([type(fan) for fan in fans], [int, int])

  def test_constants_in_a_graph(self) -> None:
    with ops.Graph().as_default():
      self.assert_fans(
        (constant_op.constant(3), array_ops.size(array_ops.ones([2, 2])), 5),
        (12, 15),
      )
      self.assert_fans(array_ops.shape(array_ops.ones([3, 4, 5])), (12, 15))

  def test_every_rank(self) -> None:
    self.assert_fans((), (1, 1))
    self.assert_fans((5,), (5, 5))
    self.assert_fans((0, 5), (0, 5))
    self.assert_fans((3, 2, 4, 5), (24, 30))

  def test_every_kind_of_dimension(self) -> None:
    dimension = tensor_shape.Dimension
    for dim in (
      3,
      3.0,
      np.int8(3),
      dimension(3),
      constant_op.constant(3, dtypes.int64),
    ):
      self.assert_fans((dim, 4, 5), (12, 15))
    self.assert_fans(
      (resource_variable_ops.ResourceVariable(3), 4, 5), (12, 15)
    )
    for kind in (
      list,
      np.array,
      tensor_shape.TensorShape,
      constant_op.constant,
    ):
      self.assert_fans(kind([3, 4, 5]), (12, 15))

  def test_fans_do_not_overflow(self) -> None:
    self.assert_fans([constant_op.constant(2**16)] * 3, (2**32, 2**32))

  def test_none_is_a_clear_error(self) -> None:
    for shape in ((4, None), tensor_shape.TensorShape([4, None])):
      with self.assertRaisesRegex(
        TypeError, _ERROR + r".*dimension 1.*Python int.*shape=\(4, None\)"
      ):
        self.fans(shape)
    with self.assertRaisesRegex(TypeError, _ERROR):
      self.module.GlorotUniform()((None, 4))

  def test_symbolic_dimension_is_a_clear_error(self) -> None:
    rows = resource_variable_ops.ResourceVariable(3)

    def check(dims: Any) -> None:
      for shape in ((dims[0], 4), dims, (rows, 4)):
        with self.assertRaisesRegex(
          TypeError, _ERROR + ".*dimension 0.*outside `tf.function`"
        ):
          self.fans(shape)

    for xla in (False, True):
      self.trace(check, 2, xla).get_concrete_function()

  def test_concrete_shape_and_constant_tensors_under_xla(self) -> None:
    makers = [
      getattr(self.module, snake, None) or getattr(self.module, camel)
      for snake, camel, _ in _FAMILY
    ]

    def draw(_: Any) -> Any:
      shapes = (64, 256), (constant_op.constant(64), constant_op.constant(256))
      return [[make(seed=1)(shape) for shape in shapes] for make in makers]

    for (name, _, variance), pair in zip(_FAMILY, self.run_in("xla", draw, ())):
      for values in pair:
        self.assertEqual(values.shape, (64, 256), name)
        self.assertAllClose(np.var(values), variance, rtol=0.06, msg=name)
        if name.endswith("uniform"):
          limit = math.sqrt(3.0001 * variance)
          self.assertLessEqual(np.abs(values).max(), limit)
