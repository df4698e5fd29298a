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
"""Tests the nearest-neighbor resize under XLA."""

import numpy as np

from tensorflow.python.eager import backprop
from tensorflow.python.eager import def_function
from tensorflow.python.framework import constant_op
from tensorflow.python.framework import tensor_spec
from tensorflow.python.framework import xla_lowering
from tensorflow.python.module import module
from tensorflow.python.ops import image_ops
from tensorflow.python.ops import xla_lowering_test_util as util
from tensorflow.python.platform import test
from tensorflow.python.saved_model import load
from tensorflow.python.saved_model import save


class XlaResizeNearestTest(util.TestCase):
  def test_gradient(self):
    self.assertLikeKernel(
        lambda x: image_ops.resize_images_v2(x, (7, 3), "nearest"),
        util.normal(2, 3, 5, 2),
        wrt=[0],
    )

  def test_half_precision_picks_the_right_pixels(self):
    self.assertLikeKernel(
        lambda x: image_ops.resize_images_v2(x, (1, 1100), "nearest"),
        util.normal(1, 1, 600, 1).astype(np.float16),
        tolerance=0,
    )

  def test_gradient_in_a_release_that_loads_the_lowering(self):
    # Such a function compiles there without a lowering, and can be trained.
    x = constant_op.constant(np.ones([1, 2, 2, 1]))
    root = module.Module()
    root.resize = def_function.function(
        lambda x: image_ops.resize_images_v2(x, (1, 3), "nearest"),
        [tensor_spec.TensorSpec([None, 2, 2, 1], x.dtype)],
        jit_compile=True,
    )
    save.save(root, self.get_temp_dir())
    with test.mock.patch.object(xla_lowering, "restore"):
      loaded = load.load(self.get_temp_dir())
    with backprop.GradientTape() as tape:
      tape.watch(x)
      y = loaded.resize(x)
    self.assertAllEqual(tape.gradient(y, x)[0, :, :, 0], [[0, 0], [1, 2]])


if __name__ == "__main__":
  test.main()
