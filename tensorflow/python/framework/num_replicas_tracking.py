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
"""

from __future__ import annotations

import dataclasses
from typing import Any
import warnings

from tensorflow.core.framework import attr_value_pb2
from tensorflow.python.eager import context
from tensorflow.python.framework import ops
from tensorflow.python.saved_model import save_context

# SavedModels hold this name.
_MARKER_ATTR = "_traced_num_replicas_in_sync"

# pylint: disable=protected-access


class ReplicaCountWarning(RuntimeWarning):
  """A function runs with another number of replicas than it was traced for."""


@dataclasses.dataclass
class _Read:
  """A number that a function read. Its callers' traces share this object."""

  num_replicas: int
  function_name: str
  warned: bool = False


def _reads(graph: Any) -> dict[int, _Read]:
  """Returns the numbers that `graph` read; a loaded one tells by markers."""
  try:
    return graph._num_replicas_reads
  except AttributeError:
    reads = {}
    for op in graph.get_operations():
      if op.type == "NoOp" and _MARKER_ATTR in op.node_def.attr:
        num_replicas = op.get_attr(_MARKER_ATTR)
        reads[num_replicas] = _Read(num_replicas, graph.name)
    graph._num_replicas_reads = reads
    return reads


def _thread_mode(graph: Any) -> Any:
  stack = graph._distribution_strategy_stack
  return stack[-1] if stack else None


def _mark_open_traces(read: _Read) -> None:
  """Marks the functions being traced whose caller decides the number."""
  graph = ops.get_default_graph()
  mode = _thread_mode(graph)
  # A function that enters a strategy itself is right wherever it is called.
  while (
      getattr(graph, "outer_graph", None) is not None
      and _thread_mode(graph.outer_graph) is mode
  ):
    reads = _reads(graph)
    if read.num_replicas not in reads:
      reads[read.num_replicas] = read
      with graph.control_dependencies(None):
        graph._create_op_internal(
            "NoOp",
            [],
            name="traced_num_replicas_in_sync",
            attrs={_MARKER_ATTR: attr_value_pb2.AttrValue(i=read.num_replicas)},
            compute_device=False,
        )
    graph = graph.outer_graph


def _tracing() -> bool:
  # A v1 graph derives op seeds from its number of ops, so it gets no marker.
  return (
      not context.executing_eagerly()
      and ops.executing_eagerly_outside_functions()
  )


def record_read(num_replicas: int) -> None:
  """Notes that the function being traced, if any, read `num_replicas`."""
  if isinstance(num_replicas, int) and _tracing():
    name = getattr(ops.get_default_graph(), "name", "")
    _mark_open_traces(_Read(num_replicas, name))


def check_call(graph: Any) -> None:
  """Warns, once, if the function `graph` is called with the wrong number."""
  reads = _reads(graph)
  if not reads:
    return
  mode = _thread_mode(ops.get_default_graph())
  current = 1 if mode is None else mode.strategy.extended._num_replicas_in_sync
  # Neither a call in cross-replica context nor saving is a replica's step.
  in_replica = mode is None or mode.replica_context is not None
  for read in list(reads.values()):
    if (
        read.num_replicas != current
        and not read.warned
        and in_replica
        and not save_context.in_save_context()
    ):
      warnings.warn(
          f"The function `{read.function_name}` was traced with "
          f"num_replicas_in_sync={read.num_replicas} but is called with "
          f"num_replicas_in_sync={current}, and cannot be traced again. A loss "
          "that it divides by that number is wrong, and so are the gradients. "
          "Pass `global_batch_size` to `tf.nn.compute_average_loss` (with a "
          "Keras loss, apply it to the unreduced values), or trace the "
          "function inside `strategy.run`.",
          ReplicaCountWarning,
          stacklevel=2,
      )
      # Not reached if the warning is an error, which every call then raises.
      read.warned = True
    if _tracing():
      _mark_open_traces(read)
