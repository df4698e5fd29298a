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
"""Tests shapes that list tensors of several integer dtypes."""

import functools
import itertools

from tensorflow.python.compat import v2_compat
from tensorflow.python.framework import constant_op
from tensorflow.python.framework import dtypes
from tensorflow.python.framework import ops
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import initializer_test_util
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import random_ops
from tensorflow.python.ops import stateless_random_ops
from tensorflow.python.platform import test

_OPS = (
  array_ops.zeros,
  array_ops.ones,
  functools.partial(random_ops.random_normal, seed=1),
  functools.partial(random_ops.random_uniform, seed=1),
  functools.partial(random_ops.truncated_normal, seed=1),
  lambda shape: stateless_random_ops.stateless_random_normal(shape, [1, 2]),
)


class MixedShapeDtypesTest(
  initializer_test_util.InitializerTests, test.TestCase
):
  def test_either_order_gives_the_values_of_the_static_shape(self):
    def draw(dims):
      wide = math_ops.cast(dims, dtypes.int64)
      shapes = (2, 3, 4), (dims[0], wide[1], 4), [2, wide[1], dims[2]]
      return [[op(shape) for op in _OPS] for shape in shapes]

    for mode in ("function", "v1_graph"):
      static, narrow_first, wide_first = self.run_in(mode, draw, (2, 3, 4))
      self.assertAllEqual(narrow_first, static)
      self.assertAllEqual(wide_first, static)

  def test_every_integer_dtype(self):
    names = "int8", "int16", "uint8", "uint16", "uint32", "uint64"

    def draw(dims):
      shapes = [(2, 3)]
      for name, other in itertools.product(names, ("int32", "int64")):
        for pair in (name, other), (other, name):
          shapes.append([math_ops.cast(dims[i], pair[i]) for i in range(2)])
      return [[op(shape) for op in _OPS] for shape in shapes]

    static, *mixed = self.run_in("v1_graph", draw, (2, 3))
    self.assertAllEqual(mixed, [static] * len(mixed))

  def test_eager(self):
    for op, dtype in itertools.product(_OPS, (dtypes.int32, dtypes.int16)):
      dims = [
        constant_op.constant(2, dtype),
        constant_op.constant(3, dtypes.int64),
      ]
      self.assertEqual(op(dims).shape, (2, 3))
      self.assertEqual(op(dims[::-1]).shape, (3, 2))

  def test_other_mixtures_still_fail(self):
    with ops.Graph().as_default():
      narrow = array_ops.placeholder(dtypes.int32, [])
      with self.assertRaises(TypeError):
        ops.convert_to_tensor([narrow, math_ops.cast(narrow, dtypes.int64)])
      with self.assertRaises(TypeError):
        random_ops.random_normal(
          [narrow, math_ops.cast(narrow, dtypes.float32)]
        )


if __name__ == "__main__":
  v2_compat.enable_v2_behavior()
  test.main()
