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
"""The current number of replicas, for code that `tf.distribute` depends on."""

from __future__ import annotations

import threading
from typing import Any

from tensorflow.python.framework import ops

# pylint: disable=protected-access


class ReplicaCountWarning(RuntimeWarning):
  """Code runs with another number of replicas than it takes into account."""


class _Carried(threading.local):
  """What the body of a `tf.py_function` knows of the replica that made it."""

  # What the default strategy reports while no strategy has been entered.
  num_replicas = 1
  # Whether the body's result can be differentiated, or is a model's loss.
  trains = True
  # The number of replicas that run the body.
  num_callers = 1
  # The number of replicas that run the body of a `tf.numpy_function`.
  num_unseen = 1


carried = _Carried()


def thread_mode(graph: Any) -> Any:
  """Returns the strategy and context that `graph` has entered, or None."""
  stack = graph._distribution_strategy_stack
  return stack[-1] if stack else None


def current() -> int | None:
  """Returns the number of replicas, or None if the strategy does not tell."""
  mode = thread_mode(ops.get_default_graph())
  if mode is None:
    return carried.num_replicas
  try:
    return mode.strategy.extended._num_replicas_in_sync
  except NotImplementedError:
    return None
