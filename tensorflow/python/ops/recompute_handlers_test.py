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
"""Tests that a library can take over the calls of `recompute_grad`."""

from tensorflow.python.compat import v2_compat
from tensorflow.python.eager import backprop
from tensorflow.python.framework import constant_op
from tensorflow.python.ops import custom_gradient
from tensorflow.python.platform import test


class RecomputeHandlersTest(test.TestCase):

  def test_handler_carries_state_to_the_second_run(self):
    state = {"scale": 3.0}

    def scaled(x):
      return x * state["scale"]

    def handler(f):
      if f is not scaled:
        return None
      first = dict(state)

      def in_first_state(x):
        with test.mock.patch.dict(state, first):
          return f(x)

      return custom_gradient.recompute_grad(in_first_state)

    # It is wrapped before the library is there.
    recomputed = custom_gradient.recompute_grad(scaled)
    x = constant_op.constant(2.0)
    with test.mock.patch.object(
        custom_gradient, "RECOMPUTE_HANDLERS", [handler], create=True):
      with backprop.GradientTape() as tape:
        tape.watch(x)
        y = recomputed(x)
      state["scale"] = 1.0
      self.assertAllEqual([y, tape.gradient(y, x)], [6.0, 3.0])


if __name__ == "__main__":
  v2_compat.enable_v2_behavior()
  test.main()
