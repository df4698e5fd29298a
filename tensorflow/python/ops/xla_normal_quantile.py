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
"""`Ndtri`, with the kernel's lower tail under XLA too."""

from __future__ import annotations

import math
from typing import Any

from tensorflow.python.eager import context
from tensorflow.python.framework import dtypes
from tensorflow.python.framework import ops
from tensorflow.python.ops import control_flow_util
from tensorflow.python.ops import gen_math_ops

# XLA starts from `2 * p - 1`, which keeps less than half of the digits of a `p`
# below this.
_TAIL = {dtypes.float32: 2**-12, dtypes.float64: 2**-26}
_LOG_SQRT_2_PI = 0.5 * math.log(2 * math.pi)
_NEWTON_STEPS = 3


def ndtri(p: Any) -> Any:
  """Returns the quantile of the standard normal distribution at `p`."""
  if context.executing_eagerly() or not (
      control_flow_util.GraphOrParentsInXlaContext(ops.get_default_graph())
  ):
    return gen_math_ops.ndtri(p)
  p = ops.convert_to_tensor(p, name="x")
  if p.dtype not in _TAIL:
    return gen_math_ops.ndtri(p)
  # Each way gets an input at which it is finite, for the sake of the gradient.
  bound = ops.convert_to_tensor(_TAIL[p.dtype], p.dtype)
  in_tail = gen_math_ops.logical_and(p > 0, p < bound)
  return gen_math_ops.select_v2(
      in_tail,
      _lower_tail(gen_math_ops.select_v2(in_tail, p, bound)),
      gen_math_ops.ndtri(gen_math_ops.select_v2(in_tail, bound, p)),
  )


def _lower_tail(p: Any) -> Any:
  """Solves `log(cdf(x)) = log(p)`, starting from the asymptotic solution."""
  log_p = gen_math_ops.log(p)
  t = gen_math_ops.sqrt(-2 * log_p)
  x = (gen_math_ops.log(t) + _LOG_SQRT_2_PI) / t - t
  for _ in range(_NEWTON_STEPS):
    log_cdf = gen_math_ops.log(gen_math_ops.erfc(-math.sqrt(0.5) * x))
    log_cdf -= math.log(2)
    log_density = -0.5 * x * x - _LOG_SQRT_2_PI
    x -= (log_cdf - log_p) * gen_math_ops.exp(log_cdf - log_density)
  return x
