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
"""Warns when a trace runs with another number of replicas than it read.

The number of replicas is a Python int, so a loss that is divided by it carries
it as a constant. A `tf.function` traces again when it changes. A concrete
function or a SavedModel cannot.

A function that reads the number gets a marker: a NoOp that nothing depends on,
which is saved with the function, never runs, and loads in releases that know
nothing of it. A function attribute would not load there. Passing the number in
as a captured tensor would break `cond`, freezing and TFLite conversion.

The marker of a library loss also names the loss's divisor, which both the loss
and its gradient consume. If the function makes no use of that, it is silent.
In a caller, the results that depend on the divisor take its place.
"""

from __future__ import annotations

import dataclasses
import inspect
import threading
from typing import Any, Callable
import warnings

from tensorflow.core.framework import attr_value_pb2
from tensorflow.python.eager import context
from tensorflow.python.framework import ops
from tensorflow.python.framework import replica_count
from tensorflow.python.saved_model import save_context
from tensorflow.python.util import tf_decorator

ReplicaCountWarning = replica_count.ReplicaCountWarning

# SavedModels hold these names. Only a library loss has the second: the name of
# the op that makes its divisor, or "" if that is not known in this function.
# "call:0,2" stands for the outputs of the op `call` other than 0 and 2.
_MARKER_ATTR = "_traced_num_replicas_in_sync"
_DIVISOR_ATTR = "_traced_loss_divisor"

# pylint: disable=protected-access


@dataclasses.dataclass
class _Read:
  """A number that a function read. Its callers' traces share this object."""

  num_replicas: int
  function_name: str
  scales_loss: bool
  warned: bool = False


class _OpenLoss(threading.local):
  # The numbers read so far by the `scales_loss` function that is running.
  counts: list[int] | None = None


_open_loss = _OpenLoss()


def _marks(graph: Any) -> dict[tuple[int, str | None], _Read]:
  """Returns the reads by number and divisor; a loaded graph has markers."""
  if not hasattr(graph, "_num_replicas_marks"):
    marks = {}
    for op in graph.get_operations():
      if op.type == "NoOp" and _MARKER_ATTR in op.node_def.attr:
        count = op.get_attr(_MARKER_ATTR)
        is_loss = _DIVISOR_ATTR in op.node_def.attr
        divisor = op.get_attr(_DIVISOR_ATTR).decode() if is_loss else None
        marks[count, divisor] = _Read(count, graph.name, is_loss)
    graph._num_replicas_marks = marks
  return graph._num_replicas_marks


def _reach(graph: Any, divisor: str | None) -> set[int] | None:
  """Returns the outputs that `divisor` feeds; None if it may do more."""
  if not divisor:
    return None
  name, _, spared = divisor.partition(":")
  try:
    source = graph.get_operation_by_name(name)
  except KeyError:
    return None
  pending = [
      t for t in source.outputs if str(t.value_index) not in spared.split(",")
  ]
  seen = {tensor.name for tensor in pending}
  while pending:
    for op in pending.pop().consumers():
      if op._is_stateful:
        return None
      pending += [t for t in op.outputs if t.name not in seen]
      seen.update(t.name for t in op.outputs)
  return {i for i, tensor in enumerate(graph.outputs) if tensor.name in seen}


def _effective_reads(graph: Any) -> list[_Read]:
  """Returns, for each number, a read that the finished `graph` may rest on."""
  reads: dict[int, _Read] = {}
  for (count, divisor), read in _marks(graph).items():
    settled = count in reads and reads[count].scales_loss
    if not settled and _reach(graph, divisor) != set():
      reads[count] = read
  return list(reads.values())


def _call_as_divisor(graph: Any, outputs: Any) -> str:
  """Names the `outputs` of a call of `graph` that depend on its reads."""
  spared = set(range(len(graph.outputs)))
  for _, divisor in _marks(graph):
    reached = _reach(graph, divisor)
    if reached is None:
      return ""
    spared -= reached
  call = outputs[0].op
  if "PartitionedCall" not in call.type:
    return ""
  # Those that do not are listed, since a gradient adds outputs to the call.
  return f"{call.name}:{','.join(map(str, sorted(spared)))}"


def _mark(graph: Any, read: _Read, divisor: str) -> None:
  marks = _marks(graph)
  key = read.num_replicas, divisor if read.scales_loss else None
  if key in marks:
    return
  marks[key] = read
  if not ops.executing_eagerly_outside_functions():
    return  # A v1 graph derives op seeds from its number of ops.
  attrs = {_MARKER_ATTR: attr_value_pb2.AttrValue(i=read.num_replicas)}
  if read.scales_loss:
    attrs[_DIVISOR_ATTR] = attr_value_pb2.AttrValue(s=divisor.encode())
  with graph.control_dependencies(None):
    graph._create_op_internal(
        "NoOp",
        [],
        name="traced_num_replicas_in_sync",
        attrs=attrs,
        compute_device=False,
    )


def _mark_open_traces(read: _Read, divisor: str = "") -> None:
  """Marks the functions being traced whose caller decides the number."""
  graph = ops.get_default_graph()
  mode = replica_count.thread_mode(graph)
  # A function that enters a strategy itself is right wherever it is called.
  while (
      getattr(graph, "outer_graph", None) is not None
      and replica_count.thread_mode(graph.outer_graph) is mode
  ):
    _mark(graph, read, divisor)
    if divisor and not graph.is_control_flow_graph:
      return  # `mark_caller` marks the callers, if the loss has an effect.
    graph, divisor = graph.outer_graph, ""


def _tracing() -> bool:
  return not context.executing_eagerly() and ops.inside_function()


def _record_loss(num_replicas: int, loss: Any) -> None:
  graph = ops.get_default_graph()
  divisor = ""
  if getattr(loss, "graph", None) is graph:
    op = loss.op.inputs[0].op if loss.op.type == "Cast" else loss.op
    if op.type in ("DivNoNan", "RealDiv"):
      divisor = op.inputs[1].op.name
  name = getattr(graph, "name", "")
  _mark_open_traces(_Read(num_replicas, name, scales_loss=True), divisor)


def scales_loss(func: Callable[..., Any]) -> Callable[..., Any]:
  """Decorates a function that returns a loss divided by the number it reads."""

  def wrapper(*args: Any, **kwargs: Any) -> Any:
    counts: list[int] = []
    previous, _open_loss.counts = _open_loss.counts, counts
    try:
      loss = func(*args, **kwargs)
    finally:
      _open_loss.counts = previous
    for count in counts:
      _record_loss(count, loss)
    return loss

  return tf_decorator.make_decorator(func, wrapper)


def _loss_that_keras_scales() -> Any:
  """Returns the loss for which Keras or tf-keras is reading, else None.

  They are separate packages of any release, which cannot use `scales_loss`.
  """
  frame = inspect.currentframe()
  while frame is not None:
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    if package != __name__.partition(".")[0]:
      code = frame.f_code
      if code.co_name == "scale_loss_for_distribution" and "keras" in package:
        return frame.f_locals.get(code.co_varnames[0])
      break
    frame = frame.f_back
  return None


def _check_numpy_function() -> None:
  """Warns if a `tf.numpy_function` hides the replicas from a library loss."""
  count = replica_count.carried.num_unseen
  if count != 1 and not replica_count.thread_mode(ops.get_default_graph()):
    warnings.warn(
        "Inside `tf.numpy_function`, `tf.nn.compute_average_loss` and "
        "`tf.nn.scale_regularization_loss` scale a loss for 1 replica, but "
        f"{count} replicas run it. Pass `global_batch_size`, or call them "
        "outside the `tf.numpy_function`.",
        ReplicaCountWarning,
        stacklevel=2,
    )


def record_read(num_replicas: int) -> None:
  """Notes that the function being traced, if any, read `num_replicas`."""
  if _open_loss.counts is not None:
    _check_numpy_function()
  if not isinstance(num_replicas, int) or not _tracing():
    return
  if _open_loss.counts is not None:
    _open_loss.counts.append(num_replicas)
    return
  loss = _loss_that_keras_scales()
  if loss is not None:
    _record_loss(num_replicas, loss)
  else:
    name = getattr(ops.get_default_graph(), "name", "")
    _mark_open_traces(_Read(num_replicas, name, scales_loss=False))


def record_read_in_scope(strategy: Any, num_replicas: int) -> None:
  """Notes a read in the cross-replica context of `strategy`, by a Keras loss.

  Other reads there, such as for a batch size, are about that strategy.
  """
  if not isinstance(num_replicas, int) or not _tracing():
    return
  mode = replica_count.thread_mode(ops.get_default_graph())
  if mode is not None and mode.strategy is strategy:
    loss = _loss_that_keras_scales()
    if loss is not None:
      _record_loss(num_replicas, loss)


def in_replica_of(strategy: Any, is_default: bool) -> bool:
  """Whether the current replica context belongs to `strategy`."""
  mode = replica_count.thread_mode(ops.get_default_graph())
  if mode is None:
    return is_default
  return mode.replica_context is not None and mode.strategy is strategy


def _message(read: _Read, current: int) -> str:
  if read.scales_loss:
    effect = "It divides a loss by that number, so that loss and its gradients "
    effect += "are wrong. Pass"
  else:
    effect = "It read that number, so anything that it derives from it is "
    effect += "stale. If that is the scale of a loss, pass"
  return (
      f"The function `{read.function_name}` was traced with "
      f"num_replicas_in_sync={read.num_replicas} but is called with "
      f"num_replicas_in_sync={current}, and cannot be traced again. {effect} "
      "`global_batch_size` to `tf.nn.compute_average_loss` (with a Keras loss, "
      "apply it to the unreduced values), or trace the function inside "
      "`strategy.run`."
  )


def check_call(graph: Any) -> None:
  """Warns, once, if the function `graph` is called with the wrong number."""
  try:
    reads = graph._num_replicas_reads
  except AttributeError:
    reads = graph._num_replicas_reads = _effective_reads(graph)
  if not reads:
    return
  mode = replica_count.thread_mode(ops.get_default_graph())
  current = replica_count.current()
  # Neither a call in cross-replica context nor saving is a replica's step.
  in_replica = mode is None or mode.replica_context is not None
  for read in reads:
    if (
        current is not None
        and read.num_replicas != current
        and not read.warned
        and in_replica
        and not save_context.in_save_context()
    ):
      warnings.warn(_message(read, current), ReplicaCountWarning, stacklevel=2)
      # Not reached if the warning is an error, which every call then raises.
      read.warned = True


def mark_caller(graph: Any, outputs: Any) -> None:
  """Passes on the reads of `graph`, after `check_call` and the call itself."""
  if graph._num_replicas_reads and _tracing():
    divisor = _call_as_divisor(graph, outputs)
    for read in graph._num_replicas_reads:
      _mark_open_traces(read, divisor)
