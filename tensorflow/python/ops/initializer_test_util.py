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
"""Runs initializers on shapes that are unknown while tracing."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import numpy as np

from tensorflow.python.client import session
from tensorflow.python.eager import def_function
from tensorflow.python.framework import dtypes
from tensorflow.python.framework import ops
from tensorflow.python.framework import tensor_spec
from tensorflow.python.ops import array_ops
from tensorflow.python.util import nest


class InitializerTests:
  """Helpers for a `test.TestCase` about the initializers of any `module`."""

  module: Any = None
  modes: tuple[str, ...] = ("function", "xla", "v1_graph")
  # The modes in which a seed fixes the values.
  seeded_modes: tuple[str, ...] = modes

  def case(self, name: str, **kwargs: Any) -> functools.partial[Any]:
    """Returns what makes a new initializer, since some advance their seed."""
    return functools.partial(getattr(self.module, name), **kwargs)

  def trace(self, fn: Any, rank: int, xla: bool) -> Any:
    """Returns `fn(dims)` as a function of an array of shape `(0, *dims)`."""
    options = {}
    if xla:
      known = inspect.signature(def_function.function).parameters
      if "jit_compile" not in known:
        self.skipTest("This release has no `jit_compile`.")
      options["jit_compile"] = True
    return def_function.function(
        lambda x: fn(array_ops.shape(x)[1:]),
        input_signature=[tensor_spec.TensorSpec([None] * (rank + 1))],
        autograph=False,
        **options,
    )

  def run_in(self, mode: str, fn: Any, shape: Any) -> Any:
    """Returns `fn(dims)`, where `dims` is `shape` but unknown while tracing."""
    # Older NumPys would allocate all of `shape` for `zeros([0, *shape])`.
    carrier = np.zeros(0, np.float32).reshape([0, *shape])
    if mode == "v1_graph":
      with ops.Graph().as_default(), session.Session() as sess:
        x = array_ops.placeholder(dtypes.float32, [None] * carrier.ndim)
        return sess.run(fn(array_ops.shape(x)[1:]), {x: carrier})
    traced = self.trace(fn, len(shape), xla=mode == "xla")
    return nest.map_structure(lambda t: t.numpy(), traced(carrier))
