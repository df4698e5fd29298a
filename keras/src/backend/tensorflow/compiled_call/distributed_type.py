"""The trace type of a variable that has a copy on each replica."""

from __future__ import annotations

import sys
import weakref
from typing import Any
from typing import Sequence

import tensorflow as tf

from keras.src.backend.tensorflow import internals

FEATURE = internals.Feature(
    "pass a variable to a `tf.function` as a variable",
    *("after_trace", "define_code", "could_record", "FunctionCaptures"),
    *("BaseResourceVariable", "DistributedVariable", "ResourceVariable"),
)


def _owners(graph: Any) -> Any:
    """Weak references to the distributed arguments of `graph`."""
    return getattr(graph, "_keras_owners", ())


class DistributedType(tf.types.experimental.TraceType):
    """Stands for one variable, which the trace captures but does not outlive.

    TensorFlow's own type keeps the variable for as long as the function lives.
    """

    def __init__(self, variable: Any) -> None:
        self._variable = weakref.ref(variable)
        self._hash = id(variable)

    def is_subtype_of(self, other: Any) -> bool:
        return self == other

    def most_specific_common_supertype(
        self, others: Sequence[Any]
    ) -> DistributedType | None:
        return self if all(self == other for other in others) else None

    def placeholder_value(self, placeholder_context: Any) -> Any:
        graph = placeholder_context.context_graph
        if graph is not None:
            graph._keras_owners = (*_owners(graph), self._variable)
        return self._variable()

    def to_tensors(self, value: Any) -> list[Any]:
        return []

    def __eq__(self, other: Any) -> bool:
        # An object has one plain weak reference, which stays apart when dead.
        return (
            isinstance(other, DistributedType)
            and self._variable is other._variable
        )

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return f"DistributedType({self._hash:#x})"


def _current_cache() -> Any:
    """The cache that the new trace is for. TensorFlow hands it to no hook."""
    frame: Any = sys._getframe()
    code = internals.define_code
    while frame and frame.f_code is not code:
        frame = frame.f_back
    return frame and frame.f_locals["tracing_options"].function_cache


def _drop(reference: Any) -> None:
    function = reference()
    if function is None:
        return
    cache = function._keras_cache
    for key, other in list(cache._primary.items()):
        if other is function:
            cache.delete(key[1], key[0])
    # A `tf.function` keeps its first trace besides, though it never calls it.
    function._captured_inputs.clear()
    function.graph._function_captures = internals.FunctionCaptures()


def _drop_with_variables(function: Any) -> None:
    owners = _owners(function.graph)
    if owners and (cache := _current_cache()) is not None:
        function._keras_cache = cache
        for owner in owners:
            weakref.finalize(
                owner(), _drop, weakref.ref(function)
            ).atexit = False


FEATURE.after_each_trace(_drop_with_variables)
