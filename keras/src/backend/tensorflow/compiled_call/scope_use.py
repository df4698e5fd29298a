"""Makes the values of a stateless scope inputs of the traces that read them.

A trace gets a placeholder for each value that it reads, and each call fills
those from the scope of that call. So one trace serves every scope, and a call
costs as much as the trace has variables, however many the scope has.

A value that is a `tf.Variable` is captured as any other, since the function may
also assign it or take its gradient. That trace serves only that `tf.Variable`.
"""

from __future__ import annotations

import weakref
from typing import Any
from typing import NamedTuple

import tensorflow as tf

from keras.src.backend.common.stateless_scope import get_stateless_scope
from keras.src.backend.tensorflow import internals
from keras.src.backend.tensorflow.compiled_call import tracing


def stateless_scope() -> Any:
    """The current stateless scope, if it applies inside functions."""
    scope = get_stateless_scope()
    return None if isinstance(scope, tracing.InferenceScope) else scope


def _is_itself(value: Any, reference: Any) -> bool:
    """Whether a scope that holds `value` leaves that variable as it is."""
    return value is None or value is getattr(reference(), "_value", None)


def _is_bound(value: Any, reference: Any) -> bool:
    return value is not None and value is reference()


def _capture(value: Any, variable: Any) -> Any:
    """A placeholder for `value` that no other capture shares."""
    graph = next(tracing.enclosing_graphs())
    if isinstance(value, tf.Variable):
        outer = graph.outer_graph
        with outer.as_default() if outer.building_function else tf.init_scope():
            value = tf.convert_to_tensor(value)
    spec = tf.TensorSpec(variable.shape, value.dtype)
    placeholder = spec.placeholder_value(
        internals.PlaceholderContext(graph, with_none_control_dependencies=True)
    )
    graph.function_captures.add_or_replace(
        id(placeholder), value, placeholder, tracetype=spec
    )
    placeholder._record_tape(value)
    return placeholder


class _Input(NamedTuple):
    variable: Any  # A weak reference.
    placeholder: Any
    first_value: Any


class ScopeUse:
    """How one trace used variables, under the scope around it or under none.

    A scope that is entered inside the function is the function's own affair.
    """

    def __init__(self) -> None:
        scope = stateless_scope()
        self._scope = scope and weakref.ref(scope)
        # The scope's values as the trace found them, until it is finished.
        self._found: Any = dict(scope.state_mapping) if scope else {}
        # By id, the variables that it read, and those read from the scope.
        self._direct: dict[int, Any] = {}
        self._inputs: dict[int, _Input] = {}
        # By id, the `tf.Variable`s that the scope put in their place, weakly.
        self.bound: dict[int, Any] = {}
        self._assigns = False
        self.positions: dict[int, _Input] = {}
        # Whether it sent updates to the scope, and is of no use without one.
        self.updates = False
        self.needs_scope = False

    def is_around(self, scope: Any) -> bool:
        """Whether it was traced under `scope`, which may be `None`."""
        if self._scope is None:
            return scope is None
        return scope is not None and scope is self._scope()

    def note(self, key: int, reference: Any, assigns: bool) -> None:
        """Notes that the trace reaches a variable, past any scope's value."""
        scope = stateless_scope()
        if not self.is_around(scope):
            return
        value = None if scope is None else scope.state_mapping.get(key)
        if scope is None:
            self._assigns |= assigns
        if _is_itself(value, reference) and (scope is None or not assigns):
            self._direct[key] = reference

    def note_trace(self, inner: ScopeUse) -> None:
        scope = stateless_scope()
        for key, reference in inner._direct.items():
            self.note(key, reference, inner._assigns and scope is None)
        if scope is not None and self.is_around(scope):
            self.needs_scope |= inner.needs_scope
            for key, reference in inner.bound.items():
                if _is_bound(scope.state_mapping.get(key), reference):
                    self.bound[key] = reference

    def read(self, scope: Any, variable: Any, value: Any, binds: bool) -> Any:
        """What stands, in the trace, for the `value` that `scope` holds.

        Unless it `binds`, a `tf.Variable` counts as its value.
        """
        key, reference = id(variable), weakref.ref(variable)
        if self._found is None or not self.is_around(scope):
            return value
        if _is_itself(value, reference):
            # The trace outlives the scope, so it takes no initializer's output.
            tracing.initialized(variable)
            self._direct[key] = reference
            return value
        if value is not self._found.get(key) or not tf.is_tensor(value):
            return value
        if binds and isinstance(value, tf.Variable):
            self.bound[key] = weakref.ref(value)
            return value
        if key not in self._inputs:
            placeholder = _capture(value, variable)
            self._inputs[key] = _Input(reference, placeholder, value)
        return self._inputs[key].placeholder

    def take_updates(self) -> dict[int, Any]:
        """Withdraws from the scope what the trace assigned, and returns it."""
        scope = self._scope and self._scope()
        values = scope.state_mapping if scope else {}
        updates = {
            key: value
            for key, value in values.items()
            if value is not self._found.get(key)
        }
        for key in updates:
            del values[key]
            if key in self._found:
                values[key] = self._found[key]
        self.updates |= bool(updates)
        return updates

    def finish(self, graph: Any) -> None:
        self.take_updates()
        self._found = None
        self.needs_scope |= bool(self.updates or self._inputs or self.bound)
        inputs = {id(each.placeholder): each for each in self._inputs.values()}
        for index, placeholder in enumerate(graph.internal_captures):
            if id(placeholder) in inputs:
                self.positions[index] = inputs[id(placeholder)]

    def fits(self) -> bool:
        """Whether the trace is right under the current scope, or under none."""
        scope = stateless_scope()
        if scope is None:
            return not self.needs_scope
        values = scope.state_mapping
        for key, reference in self._direct.items():
            if not _is_itself(values.get(key), reference):
                return False
        for key, each in self._inputs.items():
            if key not in values or each.variable() is None:
                return False
        for key, reference in self.bound.items():
            if not _is_bound(values.get(key), reference):
                return False
        return not self._assigns

    def is_expired(self) -> bool:
        """Whether no scope can ever fit the trace again."""
        return any(reference() is None for reference in self.bound.values())

    def values(self, scope: Any) -> dict[int, Any]:
        """By position among the captures, `scope`'s values or the first."""
        return {
            index: tf.convert_to_tensor(
                each.first_value
                if scope is None
                else scope.get_current_value(each.variable())
            )
            for index, each in self.positions.items()
        }
