"""Follows, through a trace, the masks that its arguments may come with."""

from __future__ import annotations

import weakref
from typing import Any

import tensorflow as tf


def masks_of(structure: Any) -> dict[int, Any]:
    """The masks on the leaves of `structure`, by position."""
    return {
        index: leaf._keras_mask
        for index, leaf in enumerate(tf.nest.flatten(structure))
        if getattr(leaf, "_keras_mask", None) is not None
    }


def _left_behind(leaves: list[Any]) -> set[int]:
    """The leaves whose mask is only attached to them, and no leaf itself."""
    ids = {id(leaf) for leaf in leaves}
    return {i for i, mask in masks_of(leaves).items() if id(mask) not in ids}


def _before_return(output: Any) -> Any:
    if tf.is_symbolic_tensor(output) and output.op.type == "Identity":
        return output.op.inputs[0]
    return None


class MaskUse:
    """Where the masks of one trace's arguments would have gone."""

    def __init__(self) -> None:
        # By id, the tensors that would have an argument's mask, with that
        # argument; and the arguments whose mask a layer would compute with.
        self._sources: dict[int, Any] = {}
        self._used: set[int] = set()
        # Whether any layer would be given a mask.
        self.reads = False
        # Once finished: the positions of those arguments, and for each output
        # that would have an argument's mask, the position of that argument.
        self.needed: set[int] = set()
        self.passed: dict[int, int] = {}
        self.is_carried = False
        # Whether it returns a mask of its own making, and only as an attribute.
        self.returns = False
        self.drops = False

    def _source(self, tensor: Any) -> Any | None:
        while tf.is_symbolic_tensor(tensor):
            if id(tensor) in self._sources:
                return self._sources[id(tensor)]
            if tensor.op.type != "Cast":
                return tensor if tensor.op.type == "Placeholder" else None
            tensor = tensor.op.inputs[0]
        return None

    def note_input(self, structure: Any, is_used: bool) -> None:
        for tensor in tf.nest.flatten(structure):
            if (source := self._source(tensor)) is not None:
                self.reads = True
                if is_used:
                    self._used.add(id(source))

    def note_passing(self, inputs: Any, outputs: Any) -> None:
        """Notes that each output gets the mask of the input in its place."""
        for x, y in zip(tf.nest.flatten(inputs), tf.nest.flatten(outputs)):
            source = self._source(x)
            if source is not None and tf.is_symbolic_tensor(y):
                self._sources.setdefault(id(y), source)

    def note_trace(self, inner: MaskUse, arguments: list[Any]) -> None:
        for index, argument in enumerate(arguments if inner.reads else ()):
            self.note_input(argument, index in inner.needed)

    def finish(self, graph: Any) -> None:
        outputs = tf.nest.flatten(graph.structured_outputs)
        returned = [_before_return(output) for output in outputs]
        own = masks_of(returned)
        self.returns, self.drops = bool(own), bool(_left_behind(returned))
        count = len(graph.inputs) - len(graph.internal_captures)
        count -= len(graph.deferred_internal_captures)
        positions = {id(x): i for i, x in enumerate(graph.inputs[:count])}
        self.needed = {i for key, i in positions.items() if key in self._used}
        for index, tensor in enumerate(returned):
            source = id(self._sources.get(id(tensor)))
            if source in positions and index not in own:
                self.passed[index] = positions[source]

    def loses_input(self, arguments: list[Any]) -> bool:
        """Whether a layer misses a mask that came with the flat `arguments`."""
        return not self.needed.isdisjoint(_left_behind(arguments))

    def loses_passed(self, arguments: list[Any]) -> bool:
        return not _left_behind(arguments).isdisjoint(self.passed.values())

    def carry(self, function: Any, outer_use: Any) -> None:
        """Has `function` put its arguments' masks where its layers would.

        `outer_use` returns the `MaskUse` of the trace that calls it, if any.
        """
        call: Any = weakref.WeakMethod(function._call_flat)

        def call_flat(arguments: Any, *args: Any, **kwargs: Any) -> Any:
            outputs = call()(arguments, *args, **kwargs)
            outer = outer_use()
            for index, source in self.passed.items():
                mask = getattr(arguments[source], "_keras_mask", None)
                if mask is not None:
                    tf.nest.flatten(outputs)[index]._keras_mask = mask
                elif outer is not None:
                    output = tf.nest.flatten(outputs)[index]
                    outer.note_passing(arguments[source], output)
            return outputs

        function._call_flat = call_flat
        self.is_carried = True
