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
"""Tests for objects that hold a variable and act as one, as Keras 3's do."""

from tensorflow.python.compat import v2_compat
from tensorflow.python.eager import backprop
from tensorflow.python.ops import variables
from tensorflow.python.platform import test
from tensorflow.python.training import moving_averages


class Wrapper:
  _should_act_as_resource_variable = True

  def __init__(self, value):
    self._value = value


class WrappedVariablesTest(test.TestCase):

  def test_watch(self):
    v, other = variables.Variable(3.0), variables.Variable(1.0)
    with backprop.GradientTape(watch_accessed_variables=False) as tape:
      tape.watch({"v": Wrapper(v)})
      y = v * v * other
    gradient, unwatched = tape.gradient(y, [v, other])
    self.assertAllEqual(gradient, 6.0)
    self.assertIsNone(unwatched)

  def test_moving_average(self):
    v = variables.Variable(2.0, name="v")
    wrapper = Wrapper(v)
    ema = moving_averages.ExponentialMovingAverage(0.5)
    self.assertIsNone(ema.average(wrapper))
    ema.apply([wrapper])
    v.assign(4.0)
    ema.apply([wrapper])
    self.assertAllEqual(ema.average(wrapper), 3.0)
    self.assertIs(ema.average(wrapper), ema.average(v))
    self.assertIs(
        ema.variables_to_restore([wrapper])[ema.average_name(wrapper)], v)

  def test_other_objects_are_still_rejected(self):
    with backprop.GradientTape() as tape:
      for obj in (object(), Wrapper(None)):
        with self.assertRaisesRegex(ValueError, "not tf.Tensor"):
          tape.watch(obj)


if __name__ == "__main__":
  v2_compat.enable_v2_behavior()
  test.main()
