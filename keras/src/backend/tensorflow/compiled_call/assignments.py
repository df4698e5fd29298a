"""Lets code run again from the variable values that it first found."""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from typing import Any
from typing import Iterator

import tensorflow as tf

from keras.src.backend.common import global_state
from keras.src.backend.common.stateless_scope import get_stateless_scope
from keras.src.backend.tensorflow import internals
from keras.src.backend.tensorflow.compiled_call import tracing

FEATURE = internals.Feature(
    "repeat the first run of a rematerialized function",
    *("after_trace", "graph_stack", "read_only_inputs", "variable_accessed"),
    "Bind",
)
_graphs = FEATURE.graphs
_LOGS = "assignment_logs"


def current_graph() -> Any:
    return None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()


def _is_within(graph: Any) -> bool:
    """Whether new ops go to `graph`, or to a branch or a loop body of it."""
    inner = current_graph()
    while inner is not graph and getattr(inner, "is_control_flow_graph", False):
        inner = inner.outer_graph
    return inner is graph


@contextlib.contextmanager
def replaced(attributes: dict[str, Any]) -> Iterator[None]:
    """Sets some of Keras's global attributes for a while."""
    kept = {key: global_state.get_global_attribute(key) for key in attributes}
    vars(global_state.GLOBAL_STATE_TRACKER).update(attributes)
    try:
        yield
    finally:
        vars(global_state.GLOBAL_STATE_TRACKER).update(kept)


class Log:
    """The variables that a run assigns, with their values before each time."""

    def __init__(self) -> None:
        self.graph = current_graph()
        self.variables: dict[int, Any] = {}
        self.values: dict[int, list[Any]] = {}
        # Those that a function, a branch or a loop body assigns.
        self.nested: set[int] = set()

    def keeping(self) -> Any:
        _traces.start()
        logs = global_state.get_global_attribute(_LOGS, ())
        return replaced({_LOGS: (*logs, self)})

    def add(self, variable: Any, by_function: bool) -> None:
        if not _is_within(self.graph):
            return  # A function is being traced. Its calls are what counts.
        key, scope = id(variable), get_stateless_scope()
        in_body = current_graph() is not self.graph
        with self.graph.as_default() if in_body else contextlib.nullcontext():
            value = scope and scope.get_current_value(variable)
            value = tf.stop_gradient(
                variable._value if value is None else value
            )
        self.variables[key] = variable
        self.values.setdefault(key, []).append(value)
        if by_function or in_body:
            self.nested.add(key)


def note_assignment(variable: Any) -> None:
    """Is called before `variable` changes."""
    for log in global_state.GLOBAL_STATE_TRACKER.__dict__.get(_LOGS) or ():
        log.add(variable, by_function=False)
    if _graphs.stack:
        # By handle, which a function that calls this one captures too.
        value = variable._value
        for copy in getattr(value, "values", [value]):
            handle = getattr(copy, "_handle", None)
            if handle is not None:
                handle._keras_assigned = weakref.ref(variable)


def _assigned_by(graph: Any) -> list[Any]:
    """The variables that `graph` assigns, itself or through other functions."""
    if not hasattr(graph, "_keras_assigned"):
        indices = internals.read_only_inputs(graph)
        only_read = {id(graph.inputs[index]) for index in indices}
        graph._keras_assigned = [
            handle._keras_assigned
            for handle, inner in graph.captures
            if hasattr(handle, "_keras_assigned") and id(inner) not in only_read
        ]
    found = [reference() for reference in graph._keras_assigned]
    return [variable for variable in found if variable is not None]


def _note_call(graph: Any) -> Any:
    logs = global_state.GLOBAL_STATE_TRACKER.__dict__.get(_LOGS)
    if logs:
        for variable in _assigned_by(graph):
            for log in logs:
                log.add(variable, by_function=True)
        # TensorFlow does so only while a tape records. In a first run none
        # does, so an eager call of a trace would get no gradient for these.
        for variable in graph.trainable_variables:
            internals.variable_accessed(variable)
    return ()


class _Traces:
    """Makes traces report their calls, from the first log of the process on.

    A trace runs no Python. But before it runs, TensorFlow calls each capture
    that is a callable. The one added here gives no input.
    """

    def __init__(self) -> None:
        self._waiting: Any = weakref.WeakSet()
        self._is_started = False
        self._lock = threading.Lock()

    def add(self, function: Any) -> None:
        if not function.graph.external_captures:
            return  # It has no variable.
        with self._lock:
            self._waiting.add(function)
        if self._is_started:
            self.start()

    def start(self) -> None:
        with self._lock:
            self._is_started = True
            for function in self._waiting:
                capture = functools.partial(_note_call, function.graph)
                function._captured_inputs.append(capture)
            self._waiting.clear()


_traces = _Traces()
FEATURE.after_each_trace(_traces.add)


class _ReplayScope(tracing.InferenceScope):
    """Keeps earlier values and new assignments away from the variables.

    Like the scope of shape inference, it ends at the edge of a `tf.function`.
    """

    def __init__(self, values: dict[int, Any], real: set[int]) -> None:
        super().__init__()
        self._graph, self._values, self._real = current_graph(), values, real
        self.read = set(real)  # The variables that it gave an earlier value.

    def get_current_value(self, variable: Any) -> Any:
        real = tracing.initialized(variable)
        if id(variable) not in self._values or not _is_within(self._graph):
            return real
        self.read.add(id(variable))
        # As with any read, the gradient goes to the variable and no further.
        value = tf.stop_gradient(self._values[id(variable)])
        if real.trainable and real.dtype.is_floating:
            value += real - tf.stop_gradient(real)
        return value

    def add_update(self, update: Any) -> None:
        variable, value = update
        tracing.initialized(variable)
        if current_graph() is self._graph and id(variable) not in self._real:
            note_assignment(variable)
            self._values[id(variable)] = value
        else:
            variable._direct_assign(value)


def _own_copy(variable: Any) -> Any:
    """What this replica can assign without meeting the others."""
    value = variable._value
    if not tf.distribute.has_strategy():
        return value
    if tf.distribute.in_cross_replica_context():
        return value
    if isinstance(value, tf.distribute.DistributedValues):
        return value._get()
    return getattr(value, "_v", value)


@contextlib.contextmanager
def _rewound(log: Log, values: dict[int, Any]) -> Iterator[Any]:
    """No scope reaches into a trace, so what one assigns is really set back."""
    real = {
        key: _own_copy(log.variables[key])
        for key in values
        if key in log.nested
    }
    latest = {key: tf.stop_gradient(copy) for key, copy in real.items()}
    for key, copy in real.items():
        copy.assign(values[key])
    scoped = {key: value for key, value in values.items() if key not in real}
    scope = _ReplayScope(scoped, set(real))
    try:
        with tracing.replaced_scope(scope):
            yield scope
    finally:
        for key, copy in real.items():
            copy.assign(latest[key])


def replay(log: Log, fn: Any) -> Any:
    """Calls `fn` as the run of `log` found the variables, and changes none."""
    again = Log()
    with replaced({_LOGS: (again,), "stateless_scope": None}):
        if not log.values:
            return fn()
        first = {key: values[0] for key, values in log.values.items()}
        with _rewound(log, first) as scope:
            result = fn()
        # What only a first run assigns, as `build` does, must not be undone.
        counts = {key: len(again.values.get(key, ())) for key in log.values}
        once = [key for key in counts if counts[key] < len(log.values[key])]
        if scope.read.isdisjoint(once):
            return result
        for key in once:
            if counts[key]:
                first[key] = log.values[key][-counts[key]]
            else:
                del first[key]
        with _rewound(log, first):
            return fn()
