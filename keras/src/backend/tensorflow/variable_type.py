"""Lets a Keras variable be the argument of a `tf.function`."""

from typing import Any
from typing import Dict
from typing import List
from typing import Optional
from typing import Sequence

import tensorflow as tf
from tensorflow.python.eager import record
from tensorflow.python.eager.polymorphic_function import transform
from tensorflow.python.ops.resource_variable_ops import BaseResourceVariable
from tensorflow.python.ops.resource_variable_ops import ResourceVariable

from keras.src.backend.common import KerasVariable


def _unwrap(value: Any) -> Any:
    return value.value if isinstance(value, KerasVariable) else value


def _identity(variable: Any) -> int:
    if isinstance(variable, BaseResourceVariable):
        return variable.handle._id
    return id(variable)  # A distributed one, which its type keeps alive.


class _Argument(ResourceVariable):
    """A variable as a function's argument, while that function is traced.

    It keeps what works in a function that was written for tensors.
    """

    def __len__(self) -> int:
        return self.shape[0]

    def __iadd__(self, unused_other: Any) -> Any:
        return NotImplemented  # So `v += 1` means `v = v + 1`.

    __isub__ = __imul__ = __itruediv__ = __ipow__ = __iadd__

    def ref(self) -> Any:
        self._trace.watch_variable(self._original)
        return self._original.ref()

    def __tf_tracing_type__(self, context: Any) -> Any:
        spec = super().__tf_tracing_type__(context)
        # The function's own signature has to be one that can be saved.
        if self._trace.structured_input_signature is None:
            return spec
        return VariableType(spec, _identity(self))


class _Arguments:
    """Finds the arguments that a trace also reaches by another way.

    TensorFlow takes any use of such a variable for a use of the argument, so
    that trace is wrong for every other variable.
    """

    def __init__(self, graph: Any) -> None:
        self._graph = graph
        self._watch = graph.watch_variable
        self._types: Dict[int, List[VariableType]] = {}
        graph.watch_variable = self

    def add(self, variable: Any, its_type: "VariableType") -> Any:
        argument = object.__new__(_Argument)
        vars(argument).update(vars(variable))
        argument._original = getattr(variable, "_original", variable)
        argument._trace = self._graph
        argument.ndim = variable.shape.rank
        self._types.setdefault(id(argument._original), []).append(its_type)
        return argument

    def __call__(self, variable: Any) -> None:
        self._watch(variable)
        if id(variable) in self._types:
            self._graph._watched_variables.add(variable)

    def finish(self) -> None:
        del self._graph.watch_variable
        for variable in self._graph._watched_variables:
            for its_type in self._types.get(id(variable), ()):
                its_type.is_exclusive = True


def _finish(function: Any) -> None:
    graph = function.graph
    if isinstance(graph.watch_variable, _Arguments):
        graph.watch_variable.finish()
    # A branch or a loop body lists arguments, which end with their trace.
    graph._weak_variables = [
        ref for ref in graph._weak_variables if type(ref()) is not _Argument
    ]


transform.CONCRETE_FUNCTION_CALLBACKS.append(_finish)


class VariableType(tf.types.experimental.TraceType):
    """The trace type of a `tf.Variable`, which takes Keras variables too."""

    def __init__(self, inner: Any, identity: int) -> None:
        self._inner = inner
        self._identity = identity
        # Whether the trace has captured the variable, and serves no other.
        self.is_exclusive = hasattr(inner, "distributed_variable")

    def is_subtype_of(self, other: Any) -> bool:
        return (
            isinstance(other, VariableType)
            and (self._identity == other._identity or not other.is_exclusive)
            and self._inner.is_subtype_of(other._inner)
        )

    def most_specific_common_supertype(
        self, others: Sequence[Any]
    ) -> Optional["VariableType"]:
        if not all(isinstance(other, VariableType) for other in others):
            return None
        inner = self._inner.most_specific_common_supertype(
            [other._inner for other in others]
        )
        return None if inner is None else VariableType(inner, self._identity)

    def placeholder_value(self, placeholder_context: Any) -> Any:
        value = self._inner.placeholder_value(placeholder_context)
        if isinstance(value, BaseResourceVariable):
            graph = placeholder_context.context_graph
            if not isinstance(graph.watch_variable, _Arguments):
                _Arguments(graph)
            return graph.watch_variable.add(value, self)
        if isinstance(value, tf.Variable):
            value.ndim = value.shape.rank
        return value

    def to_tensors(self, value: Any) -> List[Any]:
        value = _unwrap(value)
        if self.is_exclusive and not (
            isinstance(value, tf.Variable)
            and _identity(value) == self._identity
        ):
            raise ValueError(
                "This concrete function has captured the Keras variable that "
                "it was traced for, and takes nothing else in its place. Trace "
                f"it for a `tf.TensorSpec` instead. Received: {value}"
            )
        if not isinstance(value, tf.Variable):
            value = self._as_variable(value)
        return self._inner.to_tensors(value)

    def _as_variable(self, value: Any) -> Any:
        if not tf.executing_eagerly() or record.could_possibly_record():
            raise ValueError(
                "This concrete function was traced for a Keras variable, so it "
                "takes no tensor in its place in a graph or under a gradient "
                "tape. Trace it for a `tf.TensorSpec` instead. "
                f"Received: {value}"
            )
        value = tf.convert_to_tensor(value, self._inner.dtype)
        return ResourceVariable(tf.ensure_shape(value, self._inner.shape))

    def from_tensors(self, tensors: Any) -> Any:
        return self._inner.from_tensors(tensors)

    def flatten(self) -> List[Any]:
        return self._inner.flatten()

    def cast(self, value: Any, cast_context: Any) -> Any:
        return _unwrap(value)

    def __eq__(self, other: Any) -> bool:
        return (
            isinstance(other, VariableType)
            and self._identity == other._identity
            and self._inner == other._inner
        )

    def __hash__(self) -> int:
        return hash((self._inner, self._identity))

    def __repr__(self) -> str:
        return repr(self._inner)


def trace_type(variable: Any, context: Any) -> Any:
    value = variable.value
    if isinstance(value, tf.Variable):
        inner = value.__tf_tracing_type__(context)
        return VariableType(inner, _identity(value))
    # A stateless or an autocast scope has put a tensor in its place.
    return tf.TensorSpec(value.shape, value.dtype)
