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

from tensorflow.python.compat import v2_compat
from tensorflow.python.ops import constant_fans_test_util
from tensorflow.python.ops import init_ops
from tensorflow.python.ops import init_ops_v2
from tensorflow.python.platform import test


class InitOpsTest(constant_fans_test_util.ConstantFansTests, test.TestCase):
  module = init_ops


class InitOpsV2Test(constant_fans_test_util.ConstantFansTests, test.TestCase):
  module = init_ops_v2


if __name__ == "__main__":
  v2_compat.enable_v2_behavior()
  test.main()
