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
"""Tests how `_compute_fans` turns dimensions into ints, also under XLA."""

import math

import numpy as np
import tensorflow as tf

from tensorflow.python.ops import init_ops
from tensorflow.python.ops import init_ops_v2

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


class ConstantFansTests:
  """Tests for any `module` that has initializers and a `_compute_fans`."""

  module = None

  def fans(self, shape):
    return self.module._compute_fans(shape)

  def assert_fans(self, shape, expected):
    fans = self.fans(shape)
    self.assertEqual(fans, expected)
    self.assertEqual([type(fan) for fan in fans], [int, int])

  def assert_family_under_xla(self, make_shape):
    @tf.function(jit_compile=True)
    def draw():
      return [
          (getattr(self.module, snake, None) or getattr(self.module, camel))(
              seed=1
          )(make_shape())
          for snake, camel, _ in _FAMILY
      ]

    for (name, _, variance), values in zip(_FAMILY, draw()):
      self.assertEqual(values.shape, (64, 256), name)
      self.assertAllClose(np.var(values), variance, rtol=0.06, msg=name)
      if name.endswith("uniform"):
        self.assertLessEqual(np.abs(values).max(), math.sqrt(3.0001 * variance))

  def test_concrete_shape_under_xla(self):
    self.assert_family_under_xla(lambda: (64, 256))

  def test_constant_tensors_under_xla(self):
    self.assert_family_under_xla(lambda: (tf.constant(64), tf.constant(256)))

  def test_every_rank(self):
    self.assert_fans((), (1, 1))
    self.assert_fans((5,), (5, 5))
    self.assert_fans((0, 5), (0, 5))
    self.assert_fans((3, 2, 4, 5), (24, 30))

  def test_every_kind_of_dimension(self):
    dimension = tf.compat.v1.Dimension
    for dim in (3, 3.0, np.int8(3), dimension(3), tf.constant(3, tf.int64)):
      self.assert_fans((dim, 4, 5), (12, 15))
    self.assert_fans((tf.Variable(3), 4, 5), (12, 15))
    for kind in (list, np.array, tf.TensorShape, tf.constant):
      self.assert_fans(kind([3, 4, 5]), (12, 15))

  def test_constants_in_a_graph(self):
    with tf.Graph().as_default():
      self.assert_fans((tf.constant(3), tf.size(tf.ones([2, 2])), 5), (12, 15))
      self.assert_fans(tf.shape(tf.ones([3, 4, 5])), (12, 15))

  def test_fans_do_not_overflow(self):
    self.assert_fans([tf.constant(2**16)] * 3, (2**32, 2**32))

  def test_none_is_a_clear_error(self):
    for shape in ((4, None), tf.TensorShape([4, None])):
      with self.assertRaisesRegex(
          TypeError, _ERROR + r".*dimension 1.*Python int.*shape=\(4, None\)"
      ):
        self.fans(shape)
    with self.assertRaisesRegex(TypeError, _ERROR):
      self.module.GlorotUniform()((None, 4))

  def test_symbolic_dimension_is_a_clear_error(self):
    @tf.function(jit_compile=True, input_signature=[tf.TensorSpec([None, 4])])
    def trace(x):
      for shape in ((tf.shape(x)[0], 4), tf.shape(x)):
        with self.assertRaisesRegex(
            TypeError, _ERROR + ".*dimension 0.*outside `tf.function`"
        ):
          self.fans(shape)

    trace.get_concrete_function()


class InitOpsTest(ConstantFansTests, tf.test.TestCase):
  module = init_ops


class InitOpsV2Test(ConstantFansTests, tf.test.TestCase):
  module = init_ops_v2


if __name__ == "__main__":
  tf.test.main()
