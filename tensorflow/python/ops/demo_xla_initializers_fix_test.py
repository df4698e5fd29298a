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
"""Runs the demo of initializers under XLA."""

import contextlib
import io
import re

import demo_xla_initializers_fix as demo

from tensorflow.python.platform import test


class DemoTest(test.TestCase):

  def test_every_case_works(self):
    with contextlib.redirect_stdout(io.StringIO()) as out:
      demo.main()
    rows = re.findall(
        r"  (.+): +\(32, 128\), largest magnitude (.+)", out.getvalue()
    )
    largest = {title: float(value) for title, value in rows}
    self.assertLen(largest, 11, out.getvalue())
    self.assertEqual(largest["a Keras layer, weights set to 0"], 0)
    for title in ("fixed batch", "None batch", "a concrete shape"):
      self.assertBetween(largest[title], 0.19, 0.1937)
    self.assertBetween(largest["he_uniform"], 0.42, 0.4331)


if __name__ == "__main__":
  test.main()
