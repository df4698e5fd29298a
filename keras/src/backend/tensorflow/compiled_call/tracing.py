"""Makes a `tf.function` that is traced during shape inference a valid trace."""

from __future__ import annotations

import contextlib
from typing import Any
from typing import Iterator

import tensorflow as tf

from keras.src.backend.common import global_state
from keras.src.backend.common.stateless_scope import StatelessScope

Function = tf.__internal__.function.Function
# `tf.function` registers its variable creators with this priority.
_FUNCTION_CREATOR_PRIORITY = 50


def scratch_graph(name: str) -> Any:
    """Returns a graph in which to infer shapes. It is never run."""
    graph = tf.__internal__.FuncGraph(name)
    graph._keras_scratch = True
    return graph


def enclosing_graphs() -> Iterator[Any]:
    """The graphs being built, innermost first, without branches and loops."""
    graph = tf.compat.v1.get_default_graph()
    while isinstance(graph, tf.__internal__.FuncGraph):
        if not graph.is_control_flow_graph:
            yield graph
        graph = graph.outer_graph


def in_scratch_graph() -> bool:
    """Whether new ops go to a scratch graph, and not to a function below it."""
    return hasattr(next(enclosing_graphs(), None), "_keras_scratch")


def is_compiled(fn: Any) -> bool:
    # `isinstance` takes a detour through `typing.Protocol`, on a hot path.
    return Function in type(fn).__mro__


def in_compiled_call(other_than: Any = None) -> bool:
    """Whether a layer whose `call` is a `tf.function` is being called."""
    return any(
        scope.caller is not other_than
        and is_compiled(getattr(scope.caller, "call", None))
        for scope in global_state.get_global_attribute("name_scope_stack", [])
    )


@contextlib.contextmanager
def replaced_scope(scope: Any) -> Iterator[None]:
    """Puts `scope`, or none, in the place of the current stateless scope."""
    previous = global_state.get_global_attribute("stateless_scope")
    global_state.set_global_attribute("stateless_scope", scope)
    try:
        yield
    finally:
        global_state.set_global_attribute("stateless_scope", previous)


@contextlib.contextmanager
def kept_call_context() -> Iterator[None]:
    """Undoes what layers called in here pass on to later ones, as `training`.

    Left behind by shape inference or a `build`, it would reach the real call,
    and stay in that call's trace.
    """
    context = global_state.get_global_attribute("current_call_ctx")
    inherited = context and dict(vars(context))
    try:
        yield
    finally:
        if context:
            context.__dict__ = inherited


@contextlib.contextmanager
def outside_trace() -> Iterator[None]:
    """Runs ops and creates variables as if nothing were being traced.

    `tf.init_scope` alone leaves new variables to the `tf.function`, which
    gives them their values only after tracing, and takes them only in its
    first trace. A distribution strategy's creators stay in force.
    """
    graph = tf.compat.v1.get_default_graph()
    creators = graph._variable_creator_stack
    graph._variable_creator_stack = [
        entry for entry in creators if entry[0] != _FUNCTION_CREATOR_PRIORITY
    ]
    try:
        with tf.init_scope():
            yield
    finally:
        graph._variable_creator_stack = creators


def _pending_variables() -> list[Any]:
    return global_state.get_global_attribute("uninitialized_variables", [])


def initialized(variable: Any) -> Any:
    """Returns the `tf.Variable` of `variable`, made now if it was deferred."""
    if variable._value is None:
        with replaced_scope(None), outside_trace():
            variable._deferred_initialize()
        pending = _pending_variables()
        pending[:] = [other for other in pending if other is not variable]
    return variable._value


class InferenceScope(StatelessScope):
    """The stateless scope of a scratch graph.

    In that graph, a variable without a value is replaced by its initializer's
    output, and assignments and losses are dropped. The trace of a function
    called from there outlives the pass and serves real calls, so it gets the
    real variables. It is not run, so the pass still changes no state.
    """

    def __init__(self) -> None:
        self.initialize_variables = False
        self.state_mapping: dict[int, Any] = {}
        self._losses: dict[Any, list[Any]] = {}

    @property
    def collect_losses(self) -> bool:
        return not in_scratch_graph()

    @property
    def losses(self) -> list[Any]:
        return self._losses.setdefault(next(enclosing_graphs(), None), [])

    def get_current_value(self, variable: Any) -> Any:
        if in_scratch_graph():
            return super().get_current_value(variable)
        return initialized(variable)

    def add_update(self, update: Any) -> None:
        if in_scratch_graph():
            super().add_update(update)
        else:
            variable, value = update
            initialized(variable)
            variable._direct_assign(value)

    def __enter__(self) -> Any:
        self._stack = contextlib.ExitStack()
        self._stack.enter_context(kept_call_context())
        return super().__enter__()

    def __exit__(self, *args: Any, **kwargs: Any) -> None:
        super().__exit__(*args, **kwargs)
        self._stack.close()
        # A later trace of a compiled `call` may not create variables itself.
        if in_compiled_call():
            for variable in list(_pending_variables()):
                initialized(variable)
