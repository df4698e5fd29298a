"""Lets a Keras variable be the argument of a `tf.function`."""

from __future__ import annotations

import functools
from typing import Any
from typing import Sequence

import tensorflow as tf

from keras.src.backend.common import KerasVariable
from keras.src.backend.tensorflow import internals
from keras.src.backend.tensorflow.compiled_call import distributed_type
from keras.src.backend.tensorflow.internals import BaseResourceVariable
from keras.src.backend.tensorflow.internals import ResourceVariable


def _unwrap(value: Any) -> Any:
    return value.value if isinstance(value, KerasVariable) else value


def _identity(variable: Any) -> int:
    if isinstance(variable, BaseResourceVariable):
        return variable.handle._id
    return _identity(variable._primary)


def _wrappers(variable: Any) -> tuple[Any, ...]:
    """How a strategy with one copy of each variable has wrapped this one."""
    if "_v" not in vars(variable):
        return ()
    strategy = vars(variable).get("_distribute_strategy")
    return (id(strategy), variable.aggregation, *_wrappers(variable._v))


class _Argument:
    """A variable as a function's argument, while that function is traced.

    It keeps what works in a function that was written for tensors.
    """

    _original: Any
    _trace: Any
    shape: Any

    def __len__(self) -> int:
        return self.shape[0]

    def __iadd__(self, unused_other: Any) -> Any:
        return NotImplemented  # So `v += 1` means `v = v + 1`.

    __isub__ = __imul__ = __itruediv__ = __ipow__ = __iadd__

    def ref(self) -> Any:
        if isinstance(self, BaseResourceVariable):
            self._trace.watch_variable(self._original)
        return self._original.ref()

    def __tf_tracing_type__(self, context: Any) -> Any:
        if not isinstance(self, BaseResourceVariable):
            return _type_of(self._original, context)
        # The function's own signature has to be one that can be saved.
        if self._trace.structured_input_signature is None:
            return ResourceVariable.__tf_tracing_type__(self, context)
        return _type_of(self, context)


@functools.lru_cache(maxsize=None)
def _argument_class(base: Any) -> Any:
    if issubclass(base, _Argument):
        return base
    return type(base)(base.__name__, (_Argument, base), {})


def _as_argument(variable: Any, graph: Any) -> Any:
    is_plain = isinstance(variable, BaseResourceVariable) and not _wrappers(
        variable
    )
    base: Any = ResourceVariable if is_plain else type(variable)
    argument: Any = object.__new__(_argument_class(base))
    vars(argument).update(vars(variable))
    argument._original = vars(variable).get("_original", variable)
    argument._trace = graph
    argument.ndim = variable.shape.rank
    if _wrappers(variable):
        argument._v = _as_argument(variable._v, graph)
    return argument


def _generalized(variable: Any, shape: Any) -> Any:
    """An empty variable like `variable`, but whose shape is partly unknown.

    Traced with the variable itself, a function would rely on its shape.
    """
    if _wrappers(variable):
        wrapper = object.__new__(type(variable))
        vars(wrapper).update(
            vars(variable), _v=_generalized(variable._v, shape)
        )
        vars(wrapper).pop("_original", None)
        return wrapper
    with tf.init_scope():
        sizes = [size or 0 for size in shape] if shape.rank else [0]
        empty = tf.zeros(sizes, variable.dtype)
        return ResourceVariable(empty, variable.trainable, shape=shape)


class _Arguments:
    """Finds the arguments that a trace also reaches by another way.

    TensorFlow takes any use of such a variable for a use of the argument, so
    that trace is wrong for every other variable.
    """

    def __init__(self, graph: Any) -> None:
        self._graph = graph
        self._watch = graph.watch_variable
        self._types: dict[int, list[VariableType]] = {}
        graph.watch_variable = self

    def add(self, variable: Any, its_type: VariableType) -> Any:
        argument = level = _as_argument(variable, self._graph)
        while level is not None:
            self._types.setdefault(id(level._original), []).append(its_type)
            level = vars(level).get("_v")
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
        ref for ref in graph._weak_variables if not isinstance(ref(), _Argument)
    ]


distributed_type.FEATURE.after_each_trace(_finish)


class VariableType(tf.types.experimental.TraceType):
    """The trace type of a `tf.Variable`, which takes Keras variables too."""

    def __init__(self, inner: Any, identity: int, wrappers: Any = ()) -> None:
        self._inner = inner
        self._identity = identity
        self._wrappers = wrappers
        # Whether the trace has captured the variable, and serves no other.
        self.is_exclusive = isinstance(inner, distributed_type.DistributedType)

    def is_subtype_of(self, other: Any) -> bool:
        return (
            isinstance(other, VariableType)
            and (self._identity == other._identity or not other.is_exclusive)
            and self._wrappers == other._wrappers
            and self._inner.is_subtype_of(other._inner)
        )

    def most_specific_common_supertype(
        self, others: Sequence[Any]
    ) -> VariableType | None:
        if not all(
            isinstance(other, VariableType)
            and self._wrappers == other._wrappers
            for other in others
        ):
            return None
        inner = self._inner.most_specific_common_supertype(
            [other._inner for other in others]
        )
        if inner is None:
            return None
        return VariableType(inner, self._identity, self._wrappers)

    def placeholder_value(self, placeholder_context: Any) -> Any:
        variables = placeholder_context._alias_id_to_placeholder
        alias = getattr(self._inner, "alias_id", None)
        if alias in variables and variables[alias].shape != self._inner.shape:
            variables[alias] = _generalized(variables[alias], self._inner.shape)
        value = self._inner.placeholder_value(placeholder_context)
        if isinstance(value, BaseResourceVariable):
            graph = placeholder_context.context_graph
            if not isinstance(graph.watch_variable, _Arguments):
                _Arguments(graph)
            return graph.watch_variable.add(value, self)
        if isinstance(value, tf.Variable):
            return _as_argument(value, None)
        return value

    def to_tensors(self, value: Any) -> list[Any]:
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
        if not tf.executing_eagerly() or internals.could_record():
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

    def flatten(self) -> list[Any]:
        return self._inner.flatten()

    def cast(self, value: Any, cast_context: Any) -> Any:
        return _unwrap(value)

    def __eq__(self, other: Any) -> bool:
        return (
            isinstance(other, VariableType)
            and self._identity == other._identity
            and self._wrappers == other._wrappers
            and self._inner == other._inner
        )

    def __hash__(self) -> int:
        return hash((self._inner, self._identity))

    def __repr__(self) -> str:
        return repr(self._inner)


def _type_of(variable: Any, context: Any) -> VariableType:
    if not isinstance(variable, BaseResourceVariable):
        return VariableType(
            distributed_type.DistributedType(variable), _identity(variable)
        )
    spec = ResourceVariable.__tf_tracing_type__(variable, context)
    return VariableType(spec, _identity(variable), _wrappers(variable))


def trace_type(variable: Any, context: Any) -> Any:
    value = variable.value
    kinds = BaseResourceVariable, internals.DistributedVariable
    if distributed_type.FEATURE.check() and isinstance(value, kinds):
        return _type_of(value, context)
    # A stateless or an autocast scope has put a tensor in its place.
    return tf.TensorSpec(value.shape, value.dtype)
