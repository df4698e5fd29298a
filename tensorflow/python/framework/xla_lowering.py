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
"""Replaces ops that XLA lacks with calls of functions that it can compile.

A lowering is a Python function that computes an op from simpler ones. It is
applied to the `FunctionDef` of a function with `jit_compile=True`, and to
copies of the functions that this calls. Graphs keep the op. So its shape
function, its gradient and every use of it outside XLA are as they were, and it
does not matter where a callee was traced.

A lowering need not be differentiable: the gradient's ops have their own. It
sees no static shapes, but under XLA every shape is a constant.
"""

from __future__ import annotations

import contextlib
import contextvars
import types
from typing import Any, Callable, Iterator, NamedTuple, TypeVar

from tensorflow.core.framework import node_def_pb2
from tensorflow.python.eager import context
from tensorflow.python.framework import constant_op
from tensorflow.python.framework import dtypes
from tensorflow.python.framework import errors
from tensorflow.python.framework import func_graph
from tensorflow.python.framework import function_def_flow
from tensorflow.python.framework import kernels
from tensorflow.python.framework import op_def_registry
from tensorflow.python.framework import ops
from tensorflow.python.framework import tensor_spec
from tensorflow.python.framework import tensor_util
from tensorflow.python.ops import gen_array_ops
from tensorflow.python.ops import gen_math_ops
from tensorflow.python.util import compat
from tensorflow.python.util import nest

_Function = TypeVar("_Function", bound=Callable[..., Any])

# The attribute in which a call remembers the op that it stands for.
_ORIGINAL = "_lowered_op"
# TensorFlow folds no larger result into a constant.
_MAX_CONSTANT_BYTES = 10 << 20


class _Lowering(NamedTuple):
  compute: Callable[..., Any]
  despite_kernel: Callable[[Any], bool] | None
  differentiable: bool
  constant_input: int | None


_LOWERINGS: dict[str, _Lowering] = {}
_RECOMPILED: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar(
    "recompiled", default=None
)


def register(
    *op_types: str,
    despite_kernel: Callable[[Any], bool] | None = None,
    differentiable: bool = False,
    constant_input: int | None = None,
) -> Callable[[_Function], _Function]:
  """Returns a decorator that makes a function the lowering of `op_types`.

  The function is called with a namespace of the op's attributes, in which `op`
  is its type, and then with its inputs. Each input and output has to be a
  single tensor.

  Args:
    *op_types: Names of ops. They are lowered where XLA has no kernel for them.
    despite_kernel: For an op whose XLA kernel falls short: tells from the
      attributes whether to lower it. No other use of the op is then lowered.
    differentiable: Whether the function has the op's gradient. Otherwise that
      gradient raises in a release that loads it, and has no `restore`.
    constant_input: The index of an input whose value XLA has to know.
  """

  def decorator(compute: _Function) -> _Function:
    for op_type in op_types:
      _LOWERINGS[op_type] = _Lowering(
          compute, despite_kernel, differentiable, constant_input
      )
    return compute

  return decorator


def is_registered(op_type: str) -> bool:
  return op_type in _LOWERINGS


@contextlib.contextmanager
def recompiled_ops() -> Iterator[list[str]]:
  """Collects lowered ops that XLA compiles for each value of an argument.

  Yields:
    A list of those in the compiled function that was traced last. Of nested
    functions, that is the outermost.
  """
  found: list[str] = []
  token = _RECOMPILED.set(found)
  try:
    yield found
  finally:
    _RECOMPILED.reset(token)


def _attributes(node: Any) -> Any:
  """Returns the attributes of a `NodeDef` as Python values."""
  read: dict[str, Callable[[Any], Any]] = {
      "type": lambda value: dtypes.as_dtype(value.type),
      "string": lambda value: compat.as_str(value.s),
      "bool": lambda value: value.b,
      "int": lambda value: value.i,
      "float": lambda value: value.f,
      "list(int)": lambda value: list(value.list.i),
  }
  values = {
      attr.name: read[attr.type](node.attr.get(attr.name, attr.default_value))
      for attr in op_def_registry.get(node.op).attr
  }
  return types.SimpleNamespace(op=node.op, **values)


def _xla_kernels(op_type: str) -> list[Any]:
  registered = kernels.get_registered_kernels_for_op(op_type).kernel
  return [k for k in registered if k.device_type.endswith("_JIT")]


def _has_kernel(node: Any) -> bool:
  """Tells whether XLA has a kernel for the op and dtypes of a `NodeDef`."""
  if not _xla_kernels("Neg"):
    # They enter the registry when the runtime first runs something.
    with ops.Graph().as_default(), context.eager_mode(), ops.device("CPU:0"):
      gen_math_ops.neg(1.0)
  return any(
      all(
          node.attr[constraint.name].type in constraint.allowed_values.list.type
          for constraint in kernel.constraint
          if constraint.name in node.attr
      )
      for kernel in _xla_kernels(node.op)
  )


def _needs_lowering(node: Any) -> bool:
  if node.op not in _LOWERINGS:
    return False
  despite_kernel = _LOWERINGS[node.op].despite_kernel
  if despite_kernel:
    return despite_kernel(_attributes(node))
  return not _has_kernel(node)


def _original(node: Any) -> Any:
  """Returns the `NodeDef` that a call stands for, or else `node`."""
  if _ORIGINAL not in node.attr:
    return node
  return node_def_pb2.NodeDef.FromString(node.attr[_ORIGINAL].s)


def _constant_input(node: Any) -> int | None:
  node = _original(node)
  return _LOWERINGS[node.op].constant_input if _needs_lowering(node) else None


def _constant_outputs(graph: Any, node: Any) -> list[Any] | None:
  """Returns the kernel's results, if TensorFlow would fold them before XLA."""
  try:
    op = graph.get_operation_by_name(node.name)
  except KeyError:  # It was renamed, to differ from an argument.
    return None
  if op.type != node.op or any(
      (x.shape.num_elements() or 0) * x.dtype.size > _MAX_CONSTANT_BYTES
      for x in op.outputs
  ):
    return None
  try:
    values = [tensor_util.try_evaluate_constant(x) for x in op.outputs]
  except errors.OpError:
    return None
  return None if any(value is None for value in values) else values


def _trace(node: Any, constants: list[Any] | None) -> Any:
  """Returns a `FuncGraph` that computes a `NodeDef`."""
  attrs, lowering = _attributes(node), _LOWERINGS[node.op]
  message = f"{node.op} was rewritten for XLA, in ops without its gradient."

  def compute(*inputs: Any) -> list[Any]:
    if constants:
      outputs = [constant_op.constant(value) for value in constants]
    else:
      outputs = nest.flatten(lowering.compute(attrs, *inputs))
    if lowering.differentiable:
      return outputs
    return [gen_array_ops.prevent_gradient(x, message) for x in outputs]

  signature = [
      tensor_spec.TensorSpec(None, arg.type or getattr(attrs, arg.type_attr))
      for arg in op_def_registry.get(node.op).input_arg
  ]
  with ops.Graph().as_default():  # Inherit no device, strategy or seed.
    return func_graph.func_graph_from_py_func(
        node.op, compute, None, None, signature, add_control_dependencies=False
    )


def _output_names(node_name: str, op_type: str) -> dict[str, str]:
  """Maps the names of an op's outputs to those of a call in its place."""
  return {
      f"{node_name}:{arg.name}:0": f"{node_name}:output:{i}"
      for i, arg in enumerate(op_def_registry.get(op_type).output_arg)
  }


def _rename_tensors(definition: Any, names: dict[str, str]) -> None:
  for node in definition.node_def:
    node.input[:] = [names.get(name, name) for name in node.input]
  for result, name in list(definition.ret.items()):
    definition.ret[result] = names.get(name, name)


def _change_op(node: Any, op_type: str) -> Any:
  """Gives a `NodeDef` another op. Returns the old one, with its attributes."""
  old = node_def_pb2.NodeDef(op=node.op)
  for name in [name for name in node.attr if not name.startswith("_")]:
    old.attr[name].CopyFrom(node.attr[name])
    del node.attr[name]
  node.op = op_type
  return old


def _make_call(node: Any, callee: Any) -> None:
  original = _change_op(node, "PartitionedCall")
  node.attr[_ORIGINAL].s = original.SerializeToString(deterministic=True)
  signature = callee.cached_definition.signature
  node.attr["f"].func.name = signature.name
  node.attr["Tin"].list.type[:] = [arg.type for arg in signature.input_arg]
  node.attr["Tout"].list.type[:] = [arg.type for arg in signature.output_arg]
  for name in "config", "config_proto", "executor_type":
    node.attr[name].s = b""


class _Pass:
  """Lowers one compiled function, and what it calls."""

  def __init__(self, root: Any, from_func_graph: Callable[..., Any]) -> None:
    self._root = root
    self._from_func_graph = from_func_graph
    self._callees = {
        compat.as_str(f.name): f
        for f in root.children
        if isinstance(f, type(root))
    }
    self._lowered: dict[str, Any] = {}

  def _nodes(self) -> Iterator[Any]:
    for function in (self._root, *self._callees.values()):
      yield from function.cached_definition.node_def

  def is_needed(self) -> bool:
    return any(map(_needs_lowering, self._nodes()))

  def recompiled(self) -> list[str]:
    """Returns the ops whose constant input depends on an argument's value."""
    if all(_constant_input(node) is None for node in self._nodes()):
      return []
    flow = function_def_flow.Flow(
        {name: f.cached_definition for name, f in self._callees.items()}
    )
    definition = self._root.cached_definition
    # What the root has captured is the same in every call.
    count = len(definition.signature.input_arg)
    count -= len(self._root.graph.external_captures)
    uses = flow.uses(definition, _constant_input)
    return [
        _original(node).op
        for node, arguments in uses
        if any(i < count for i in arguments)
    ]

  def lower(self, function: Any) -> Any:
    """Returns an `AtomicFunction` with no op to lower; if it can, the same."""
    definition = function.definition
    added, names = [], {}
    for node in definition.node_def:
      if _needs_lowering(node):
        names.update(_output_names(node.name, node.op))
        # The graph of a callee may have been dismantled.
        is_root = function is self._root
        constants = _constant_outputs(function.graph, node) if is_root else None
        name = f"__xla_{node.op}_{ops.uid()}"
        added.append(self._from_func_graph(name, _trace(node, constants), {}))
        _make_call(node, added[-1])
        continue
      for reference in function_def_flow.references(node):
        if callee := self._lowered_callee(reference.name):
          reference.name = callee.name
          added.append(callee)
    if not added:
      return function
    _rename_tensors(definition, names)

    if function is self._root:
      context.remove_function(function.name)
    else:
      # Other callers keep the original, and Grappler must not swap the two.
      definition.signature.name += f"_xla_{ops.uid()}"
      definition.attr.pop("api_implements", None)
      definition.attr.pop("api_preferred_device", None)
    context.context().add_function_def(definition)
    # A function lists all of its descendants as children.
    children = [*function.children, *added]
    children += [child for callee in added for child in callee.children]
    return type(function)(
        definition.signature.name,
        context.context(),
        function.function_type,
        list({child.name: child for child in children}.values()),
        function.call_options,
        function.graph,
    )

  def _lowered_callee(self, name: str) -> Any:
    """Returns the copy of a callee, or `None` if it needs none."""
    if name in self._callees and name not in self._lowered:
      lowered = self.lower(self._callees[name])
      self._lowered[name] = None if lowered is self._callees[name] else lowered
    return self._lowered.get(name)


def lower(function: Any, from_func_graph: Callable[..., Any]) -> Any:
  """Lowers the ops that XLA lacks in a function that it has to compile.

  Args:
    function: A new `AtomicFunction`, which nothing has called yet.
    from_func_graph: Makes an `AtomicFunction` of a name, graph and attributes.

  Returns:
    `function`, or an `AtomicFunction` that has taken its name and its place.
  """
  lowering = _Pass(function, from_func_graph)
  if (found := _RECOMPILED.get()) is not None:
    found[:] = lowering.recompiled()
  return lowering.lower(function) if lowering.is_needed() else function


def restore(definition: Any) -> None:
  """Puts the ops back into a saved `FunctionDef`, so that it has gradients."""
  names = {}
  for node in definition.node_def:
    if _ORIGINAL in node.attr:
      original = _original(node)
      del node.attr[_ORIGINAL]
      _change_op(node, original.op)
      node.MergeFrom(original)
      names.update(_output_names(node.name, node.op))
  if names:
    _rename_tensors(definition, {call: op for op, call in names.items()})
