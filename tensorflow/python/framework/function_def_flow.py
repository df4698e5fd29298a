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
"""Follows values from the arguments of a `FunctionDef` through its callees.

It does so as XLA does for a value that has to be a constant. A result of a call
or a branch depends on all of its inputs, and a loop's variable on its first
value. What depends on an argument's shape alone does not count. Arguments are
given by their indices.
"""

from __future__ import annotations

from typing import Any, Callable, Iterator, Mapping

_SHAPE_OPS = ("Shape", "ShapeN", "Size", "Rank")
_ONE_FOR_ONE = ("IdentityN", "While", "StatelessWhile")


def references(node: Any) -> Iterator[Any]:
  """Yields the `NameAttrList` of each function that a `NodeDef` names."""
  for value in node.attr.values():
    if value.HasField("func"):
      yield value.func
    elif value.HasField("list"):
      yield from value.list.func


def _passed(node: Any, callee: Any, arguments: set[int]) -> list[str]:
  """Returns the inputs of a call, branch or loop that become `arguments`."""
  inputs = [name for name in node.input if not name.startswith("^")]
  first = len(inputs) - len(callee.signature.input_arg)  # After a predicate.
  return [inputs[first + i] for i in arguments if first + i >= 0]


class Flow:
  """The flow through `FunctionDef`s, which are given by their names."""

  def __init__(self, callees: Mapping[str, Any]) -> None:
    self._definitions = callees

  def uses(
      self, definition: Any, select: Callable[[Any], int | None]
  ) -> Iterator[tuple[Any, set[int]]]:
    """Yields the node and the arguments of each input that `select` picks."""
    for node in definition.node_def:
      if (index := select(node)) is not None:
        yield node, self._arguments(definition, [node.input[index]])
      for callee in self._callees(node):
        for user, arguments in self.uses(callee, select):
          passed = _passed(node, callee, arguments)
          yield user, self._arguments(definition, passed)

  def _callees(self, node: Any) -> list[Any]:
    names = (reference.name for reference in references(node))
    return [self._definitions[n] for n in names if n in self._definitions]

  def _arguments(self, definition: Any, tensors: list[str]) -> set[int]:
    """Returns the arguments on whose values `tensors` depend."""
    nodes = {node.name: node for node in definition.node_def}
    pending, seen = list(tensors), set()
    while pending:
      if (tensor := pending.pop()) in seen:
        continue
      seen.add(tensor)
      node = nodes.get(tensor.partition(":")[0])
      if node is None or node.op in _SHAPE_OPS:
        continue
      if node.op in _ONE_FOR_ONE and ":" in tensor:
        pending.append(node.input[int(tensor.rpartition(":")[2])])
      else:
        pending += node.input
    names = [arg.name for arg in definition.signature.input_arg]
    return {i for i, name in enumerate(names) if name in seen}
