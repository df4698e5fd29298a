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
"""Tests for traces that depend on state outside their arguments."""

from tensorflow.python.compat import v2_compat
from tensorflow.python.eager.polymorphic_function import polymorphic_function
from tensorflow.python.framework import constant_op
from tensorflow.python.platform import test


class RetraceStaleTracesTest(test.TestCase):

  def test_each_state_is_traced_once(self):
    state = {}
    add = polymorphic_function.function(lambda x: x + state["term"])
    one = constant_op.constant(1)
    for term in (10, 20, 30, 10, 30, 20):
      state["term"] = term
      self.assertEqual(int(add(one)), 1 + term)
      add.get_concrete_function(one)._is_current = (
          lambda term=term: state["term"] == term)
    self.assertEqual(add.experimental_get_tracing_count(), 3)

  def test_expired_trace_is_replaced(self):
    state = {}
    add = polymorphic_function.function(lambda x: x + state["term"])
    one = constant_op.constant(1)
    for term in (10, 20, 30, 40):
      state["term"] = term
      self.assertEqual(int(add(one)), 1 + term)
      concrete = add.get_concrete_function(one)
      concrete._is_current = lambda term=term: state["term"] == term
      concrete._is_expired = lambda term=term: term != 10
    self.assertLen(add._list_all_concrete_functions(), 2)

  def test_other_traces_are_kept(self):
    state = {"term": 10}
    add = polymorphic_function.function(lambda x: x + state["term"])
    one = constant_op.constant(1)
    add(one)
    state["term"] = 20
    self.assertEqual(int(add(one)), 11)
    self.assertEqual(add.experimental_get_tracing_count(), 1)


if __name__ == "__main__":
  v2_compat.enable_v2_behavior()
  test.main()
