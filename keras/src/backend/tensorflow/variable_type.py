"""Lets a Keras variable be the argument of a `tf.function`."""

from typing import Any
from typing import List
from typing import Optional
from typing import Sequence

import tensorflow as tf
from tensorflow.python.ops.resource_variable_ops import ResourceVariable

from keras.src.backend.common import KerasVariable


def _unwrap(value: Any) -> Any:
    return value.value if isinstance(value, KerasVariable) else value


class _Placeholder(ResourceVariable):
    """Keeps `len`, like `ndim`, working for functions written for tensors."""

    def __len__(self) -> int:
        return self.shape[0]


class VariableType(tf.types.experimental.TraceType):
    """The trace type of a `tf.Variable`, which takes Keras variables too."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner
        # A trace captures a distributed variable, yet the type of one tells
        # it from others only by its shape and dtype.
        self._captured = id(getattr(inner, "distributed_variable", None))

    def _is_like(self, other: Any) -> bool:
        return (
            isinstance(other, VariableType)
            and self._captured == other._captured
        )

    def is_subtype_of(self, other: Any) -> bool:
        return self._is_like(other) and self._inner.is_subtype_of(other._inner)

    def most_specific_common_supertype(
        self, others: Sequence[Any]
    ) -> Optional["VariableType"]:
        if not all(map(self._is_like, others)):
            return None
        inner = self._inner.most_specific_common_supertype(
            [other._inner for other in others]
        )
        return None if inner is None else VariableType(inner)

    def placeholder_value(self, placeholder_context: Any) -> Any:
        placeholder = self._inner.placeholder_value(placeholder_context)
        if type(placeholder) is ResourceVariable:
            placeholder.__class__ = _Placeholder
        if isinstance(placeholder, tf.Variable):
            placeholder.ndim = placeholder.shape.rank
        return placeholder

    def to_tensors(self, value: Any) -> List[Any]:
        return self._inner.to_tensors(_unwrap(value))

    def from_tensors(self, tensors: Any) -> Any:
        return self._inner.from_tensors(tensors)

    def flatten(self) -> List[Any]:
        return self._inner.flatten()

    def cast(self, value: Any, cast_context: Any) -> Any:
        return self._inner.cast(_unwrap(value), cast_context)

    def __eq__(self, other: Any) -> bool:
        return self._is_like(other) and self._inner == other._inner

    def __hash__(self) -> int:
        return hash(self._inner)

    def __repr__(self) -> str:
        return repr(self._inner)


def trace_type(variable: Any, context: Any) -> Any:
    value = variable.value
    if isinstance(value, tf.Variable):
        return VariableType(value.__tf_tracing_type__(context))
    # A stateless or an autocast scope has put a tensor in its place.
    return tf.TensorSpec(value.shape, value.dtype)
