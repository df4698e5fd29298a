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
"""Tells a replica's loss how many rows the whole batch has.

In one process, `Strategy.run` has every replica's arguments. On workers, the
distributed iterator adds up the rows in the all-reduce that it makes anyway,
and records them with a fingerprint of the batch, which `run` checks.

Nothing is computed until a loss asks. A function that a replica calls takes the
numbers as a hidden argument, so its trace holds none.
"""

from __future__ import annotations

import functools
import threading
from typing import Any, Callable
import weakref

from tensorflow.python.distribute import distribute_lib
from tensorflow.python.eager import context
from tensorflow.python.framework import constant_op
from tensorflow.python.framework import dtypes
from tensorflow.python.framework import func_graph
from tensorflow.python.framework import ops
from tensorflow.python.framework import tensor as tensor_lib
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import array_ops_stack
from tensorflow.python.ops import cond
from tensorflow.python.ops import control_flow_util
from tensorflow.python.ops import gen_array_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import resource_variable_ops
from tensorflow.python.saved_model import save_context
from tensorflow.python.types import distribute as distribute_types
from tensorflow.python.util import nest

# pylint: disable=protected-access

_UNKNOWN = -1
_MAX_REPLICAS = 1 << 20  # The iterator's count of them keeps the low bits.
_NOTHING = _UNKNOWN, _UNKNOWN, 0
_SPEC = tensor_lib.TensorSpec([3], dtypes.int64)
_records: Any = weakref.WeakKeyDictionary()


def _int(value: Any) -> Any:
  return ops.convert_to_tensor(value, dtypes.int64)


def _has_rows(value: Any) -> bool:
  """Whether a tensor or a spec is dense, and known to have a first axis."""
  dense = isinstance(value, (tensor_lib.Tensor, tensor_lib.TensorSpec))
  return dense and bool(value.shape.rank) and value.dtype.is_numpy_compatible


def _rows(tensor: Any) -> Any:
  rows = tensor.shape[0]
  return array_ops.shape_v2(tensor, dtypes.int64)[0] if rows is None else rows


def _if(condition: Any, then: Callable[[], Any], otherwise: int) -> Any:
  """An int64 `cond` that runs no op for a condition that is known."""
  if ops.is_symbolic_tensor(condition):
    return cond.cond(condition, lambda: _int(then()), lambda: _int(otherwise))
  return then() if condition else otherwise


def _on_workers(strategy: Any) -> bool:
  # The workers of a parameter server are no replicas of each other.
  collective = hasattr(strategy.extended, "_collective_keys")
  return collective and getattr(strategy.extended, "_num_workers", 1) > 1


def _record(strategy: Any) -> Any:
  """The last batch's rows and fingerprint if uneven, and if rows are alike."""
  if strategy not in _records:
    with ops.init_scope(), ops.device("CPU:0"):
      _records[strategy] = resource_variable_ops.ResourceVariable(
          [_UNKNOWN, 0, 0], trainable=False, dtype=dtypes.int64
      )
  return _records[strategy]


def _fingerprint(tensor: Any) -> Any:
  def compute() -> Any:
    with ops.device("CPU:0"):
      row = array_ops.reshape(tensor, [1, -1])
      digest = gen_array_ops.fingerprint(row, "farmhash64")
      return gen_array_ops.bitcast(digest, dtypes.int64)[0]

  return _if(array_ops.size_v2(tensor, dtypes.int64) > 0, compute, 0)


def sum_with_rows(strategy: Any, optionals: list[Any], count: Any) -> Any:
  """Sums `count` over the workers, and records the rows of `optionals`."""
  specs = nest.flatten(optionals[0].element_spec)
  leaf = next((i for i, spec in enumerate(specs) if _has_rows(spec)), None)
  if not _on_workers(strategy) or not ops.executing_eagerly_outside_functions():
    leaf = None
  if leaf is None:
    return strategy.reduce("SUM", count, axis=None)

  def read(measure: Callable[[Any], Any], optional: Any) -> Any:
    return _if(
        optional.has_value(),
        lambda: measure(nest.flatten(optional.get_value())[leaf]),
        0,
    )

  rows = [read(_rows, optional) for optional in optionals]
  packed = strategy.reduce("SUM", count + sum(rows) * _MAX_REPLICAS, axis=None)
  if context.executing_eagerly():
    packed = packed.numpy().item()
  else:
    packed = array_ops.reshape(packed, [])
  total, uneven = packed // _MAX_REPLICAS, False
  for own in rows:
    uneven |= own * strategy.extended._num_replicas_in_sync != total
  record = _record(strategy)
  alike = all(s.shape[1:].is_fully_defined() for s in specs if _has_rows(s))

  def update() -> int:
    mark = _if(uneven, lambda: read(_fingerprint, optionals[0]), 0)
    known = _if(uneven, lambda: total, _UNKNOWN)
    record.assign([known, mark, int(alike)], read_value=False)
    return 0

  _if(total > 0, update, 0)  # The end of the data is no batch.
  return _int(packed % _MAX_REPLICAS)


class _Batch:
  """The arguments of one `Strategy.run`."""

  def __init__(self, strategy: Any, arguments: Any) -> None:
    self.strategy = strategy
    eager = context.executing_eagerly()
    self.graph = None if eager else ops.get_default_graph()
    self._arguments = arguments
    self._rows: list[Any] = []

  def parts(self) -> list[Any]:
    """For each replica of this process, its tensors that have rows."""
    split = [
        leaf.values
        for leaf in nest.flatten(self._arguments)
        if isinstance(leaf, distribute_types.PerReplica)
    ]
    return list(zip(*(parts for parts in split if all(map(_has_rows, parts)))))

  def rows(self, index: int) -> tuple[Any, Any, Any]:
    """A replica's rows, those of all, and 1 if all rows are equally large.

    The rows of all are `_UNKNOWN` if the arguments differ in them.
    """
    parts = self.parts()
    if not parts:
      return _NOTHING
    if not self._rows:
      self._rows = self._count(parts)
    return self._rows[index], self._rows[-2], self._rows[-1]

  def _count(self, parts: list[Any]) -> list[Any]:
    rows, agree = [], True
    for tensors in parts:
      with ops.device(tensors[0].device):
        first, *others = map(_rows, tensors)
        for other in others:
          agree &= first == other
      rows.append(first)
    total = sum(rows)
    if _on_workers(self.strategy):
      # XLA has no fingerprint.
      graph = ops.get_default_graph()
      in_xla = control_flow_util.GraphOrParentsInXlaContext(graph)
      if in_xla or save_context.in_save_context():
        return [*rows, _UNKNOWN, 0]
      record = _record(self.strategy).read_value()
      total, mark, alike = array_ops_stack.unstack(record)
      found = _if(total >= 0, lambda: _fingerprint(parts[0][0]), 0)
      agree &= math_ops.equal(mark, found)
    else:
      alike = _rows_are_alike(parts, rows)
    if isinstance(agree, bool):
      return [*rows, total if agree else _UNKNOWN, alike]
    total = array_ops.where_v2(agree, _int(total), _int(_UNKNOWN))
    return [*rows, total, alike]


def _rows_are_alike(parts: list[Any], rows: list[Any]) -> Any:
  """0 if the replicas' rows differ in size, as when each pads its own."""
  alike = 1
  for tensors in zip(*parts):
    inner = tensors[0].shape[1:]
    if inner.is_fully_defined() and all(x.shape[1:] == inner for x in tensors):
      continue
    sizes = _int([array_ops.size_v2(x, dtypes.int64) for x in tensors])
    scaled = math_ops.reduce_sum(sizes) * _int(rows)
    same = math_ops.reduce_all(math_ops.equal(sizes * sum(rows), scaled))
    alike *= math_ops.cast(same, dtypes.int64)
  return alike


class _Replica(threading.local):
  batch: _Batch | None = None
  # Whether the last loss that asked had the batch's rows.
  matched: Any = None


_replica = _Replica()


def carrying(strategy: Any, fn: Any, arguments: Any) -> Any:
  """Returns `fn` for a replica's thread, in which a loss can ask for rows."""
  if strategy.extended._num_replicas_in_sync == 1:
    return fn
  batch = _Batch(strategy, arguments)

  def carried(*args: Any, **kwargs: Any) -> Any:
    _replica.batch = batch
    return fn(*args, **kwargs)

  return carried if ops.executing_eagerly_outside_functions() else fn


def _current() -> tuple[_Batch | None, int]:
  batch, replica = _replica.batch, distribute_lib.get_replica_context()
  if batch is None or replica is None or replica.strategy is not batch.strategy:
    return None, 0
  return batch, replica._replica_id


def _is_branch(graph: Any) -> bool:
  return isinstance(graph, func_graph.FuncGraph) and graph.is_control_flow_graph


def _batch_rows() -> tuple[Any, Any, Any]:
  """`_Batch.rows` of this replica, for use in the current graph."""
  batch, index = _current()
  if batch is None:
    return _NOTHING
  if context.executing_eagerly():
    return batch.rows(index) if batch.graph is None else _NOTHING
  graph = ops.get_default_graph()
  while graph is not batch.graph and _is_branch(graph):
    graph = graph.outer_graph
  if not isinstance(graph, func_graph.FuncGraph):
    return _NOTHING
  with graph.as_default():
    if graph is batch.graph:
      return batch.rows(index)
    rows = graph.capture_call_time_value(_hidden_argument, _SPEC, key=__name__)
    # A SavedModel stores only what is captured by value, so do that too.
    graph.function_captures._create_placeholder_helper(
        graph, _no_rows(context.context()), "no_rows"
    )
  # Left alone, the callers would pass that capture on to the outermost one.
  graph.function_captures.by_ref_external[__name__] = _hidden_argument
  return rows[0], rows[1], rows[2]


@functools.lru_cache(maxsize=1)
def _no_rows(unused_context: Any) -> Any:
  """Always one tensor, since a SavedModel knows a capture by its identity."""
  with ops.init_scope():
    return _int(_NOTHING)


def _hidden_argument() -> Any:
  _replica.matched = True
  rows = _batch_rows()
  if rows is _NOTHING and context.executing_eagerly():
    return _no_rows(context.context())
  return array_ops_stack.stack([_int(each) for each in rows])


_hidden_argument.output_spec = _SPEC  # A SavedModel reads this.


def _comes_from_batch(tensor: Any, batch: _Batch, index: int) -> bool:
  """False if the graph shows that `tensor` is made of other things alone."""
  if not ops.is_symbolic_tensor(tensor):
    return context.executing_eagerly()
  parts = batch.parts()
  given = set(map(id, parts[index] if parts else ()))
  pending, seen = [tensor], {id(tensor)}
  while pending:
    tensor = pending.pop()
    if id(tensor) in given:
      return True
    if not ops.is_symbolic_tensor(tensor) or tensor.dtype == dtypes.resource:
      continue
    sources = tensor.op.inputs
    if tensor.op.type == "Placeholder" and tensor.graph is not batch.graph:
      captures = getattr(tensor.graph, "captures", ())
      sources = [outer for outer, inner in captures if inner is tensor]
      if not sources:
        return True  # An argument of a function, whose callers are not known.
    pending += [x for x in sources if id(x) not in seen]
    seen.update(map(id, sources))
  return False


def _uneven_rows(
    per_example: Any, by_element: bool = False
) -> tuple[Any, Any, Any] | None:
  """Whether the rows are the batch's, and the replica's and the global rows."""
  batch, index = _current()
  if batch is None:
    return None
  if per_example is not None:
    dense = isinstance(per_example, tensor_lib.Tensor)
    if not dense or per_example.shape.rank == 0:
      return None
    if not _comes_from_batch(per_example, batch, index):
      return None
  own, total, alike = _batch_rows()
  replicas = batch.strategy.extended._num_replicas_in_sync
  if isinstance(total, int) and total in (_UNKNOWN, own * replicas):
    return None
  own, total = _int(own), _int(total)
  matched = total > 0
  if per_example is not None:
    rows = array_ops.shape_v2(per_example, dtypes.int64)[0]
    matched &= math_ops.equal(rows, own)
    if by_element and per_example.shape.rank != 1:
      matched &= _int(alike) > 0  # Or fewer rows may have as many elements.
    at_home = getattr(ops.is_symbolic_tensor(rows) and rows, "graph", None)
    _replica.matched = matched if at_home is batch.graph else True
  return matched, own, total


def global_rows(per_example: Any, default: Any) -> Any:
  """The rows of the whole batch if `per_example` has this replica's."""
  found = _uneven_rows(per_example)
  if found is None:
    return default
  matched, _, total = found
  total = math_ops.cast(total, default.dtype)
  return array_ops.where_v2(matched, total, default)


def factor(per_example: Any = None) -> Any:
  """What makes the replicas' means over N add up to the batch's mean.

  Args:
    per_example: What this replica has taken the mean of. By default, that is
      taken to have the batch's rows.

  Returns:
    A float64 scalar, which is exactly 1 for an even batch or for other rows.
    None if it is known to be 1.
  """
  found = _uneven_rows(per_example, by_element=True)
  if found is None:
    return None
  matched, own, total = found
  replicas = distribute_lib.get_strategy().extended._num_replicas_in_sync
  one = constant_op.constant(1.0, dtypes.float64)
  return array_ops.where_v2(matched, replicas * own / total, one)


def weight_of_share(default: Any) -> Any:
  """The rows that N times this replica's loss stands for, in a running mean."""
  found = None if _replica.matched is None else _uneven_rows(None)
  if found is None:
    return default
  known, _, total = found
  replicas = distribute_lib.get_strategy().extended._num_replicas_in_sync
  default = math_ops.cast(default, dtypes.float64)
  return array_ops.where_v2(known & _replica.matched, total / replicas, default)
