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
"""Carries a replica's `num_replicas_in_sync` into a `tf.py_function`.

Only the number carries over. The replica context cannot, since its `merge_call`
works in the replica's own thread alone. So the body stays under the default
strategy, which reports that number until the body enters a strategy itself, as
`Model.predict` and `Model.fit` do.
"""

from __future__ import annotations

import inspect
import itertools
from typing import Any, Callable, Iterator
import warnings

from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context
from tensorflow.python.framework import ops
from tensorflow.python.framework import replica_count

_carried = replica_count.carried


def _frames() -> Iterator[Any]:
  frame = inspect.currentframe()
  while frame is not None:
    yield frame
    frame = frame.f_back


def _in_metric() -> bool:
  """Whether a metric is on the call stack.

  Keras and tf-keras are separate packages of any release, so a metric is known
  by its methods. AutoGraph puts a prefix before their names.
  """
  for frame in _frames():
    if frame.f_code.co_name.endswith(("update_state", "result")):
      cls = type(frame.f_locals.get("self"))
      if all(hasattr(cls, name) for name in ("update_state", "result")):
        return True
  return False


def _trains() -> bool:
  """Whether a tape records the caller, or a model computes its loss."""
  return not pywrap_tfe.TFE_Py_TapeSetIsEmpty() or any(
      frame.f_code.co_name.endswith("compute_loss") for frame in _frames()
  )


def _keras_loss_asks() -> bool:
  """Whether a `Loss` of Keras 3 is reading the count."""
  return any(
      frame.f_code.co_name == "reduce_values"
      and frame.f_globals.get("__name__") == "keras.src.losses.loss"
      for frame in itertools.islice(_frames(), 12)
  )


def bind(func: Callable[..., Any]) -> Callable[..., Any]:
  """Returns `func`, made to see the current replica's count in any thread."""
  mode = replica_count.thread_mode(ops.get_default_graph())
  if mode is not None and mode.replica_context is None:
    return func
  count = replica_count.current()
  callers = _carried.num_callers if mode is None else count
  if count is None or callers is None or callers == 1:
    return func
  # The replicas' losses are summed, but their metrics are averaged.
  trains = _carried.trains if mode is None else _trains()
  state = (1 if _in_metric() else count, callers, trains)

  def bound(*args: Any) -> Any:
    previous = _carried.num_replicas, _carried.num_callers, _carried.trains
    _carried.num_replicas, _carried.num_callers, _carried.trains = state
    try:
      return func(*args)
    finally:
      _carried.num_replicas, _carried.num_callers, _carried.trains = previous

  return bound


def watch(func: Callable[..., Any]) -> Callable[..., Any]:
  """Returns `func`, made to warn of a loss that misses the other replicas."""
  mode = replica_count.thread_mode(ops.get_default_graph())
  if mode is None or mode.replica_context is None:
    return func
  count = replica_count.current()
  if count is None or count == 1 or _in_metric():
    return func

  def watched(*args: Any) -> Any:
    previous, _carried.num_unseen = _carried.num_unseen, count
    try:
      return func(*args)
    finally:
      _carried.num_unseen = previous

  return watched


def default_num_replicas() -> int:
  """Returns the `num_replicas_in_sync` of the default strategy."""
  count = _carried.num_replicas
  if count != 1 and replica_count.thread_mode(ops.get_default_graph()):
    return 1
  # Such a loss is a value to log, or that of a loop of the body's own. A trace
  # would keep the number for other callers.
  logged = not _carried.trains and context.executing_eagerly()
  return 1 if logged and _keras_loss_asks() else count


def check_collective() -> None:
  """Warns if a collective of the default strategy misses other replicas."""
  if _carried.num_callers != 1:
    warnings.warn(
        "A collective (`all_reduce`, `all_gather` or `merge_call`) inside "
        f"`tf.py_function` cannot span the {_carried.num_callers} replicas: it "
        "sees this replica's value alone, while `num_replicas_in_sync` is "
        f"{_carried.num_replicas} there. Return the value from the "
        "`tf.py_function` and reduce it outside.",
        replica_count.ReplicaCountWarning,
        stacklevel=2,
    )
