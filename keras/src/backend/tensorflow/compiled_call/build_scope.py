"""Runs a layer's `build` outside the trace that reaches it."""

import contextlib
from typing import Any
from typing import Iterator

import tensorflow as tf

from keras.src.backend.common.stateless_scope import get_stateless_scope
from keras.src.backend.tensorflow import internals
from keras.src.backend.tensorflow.compiled_call import tracing

_FEATURE = internals.Feature(
    "run a `build` outside a trace", "CrossReplicaMode", "push_mode", "pop_mode"
)


class _BuildScope(tracing.InferenceScope):
    """Defers variables like shape inference, until `build` itself uses them.

    The others get their values when they always did, so that initializers
    which share a random state draw in the same order.
    """

    def get_current_value(self, variable: Any) -> Any:
        return tracing.initialized(variable)

    def add_update(self, update: Any) -> None:
        variable, value = update
        tracing.initialized(variable)
        variable._direct_assign(value)


@contextlib.contextmanager
def _for_all_replicas() -> Iterator[None]:
    """Only one replica builds, so what it assigns has to reach every copy."""
    if not tf.distribute.has_strategy():
        yield
        return
    mode = internals.CrossReplicaMode(tf.distribute.get_strategy())
    internals.push_mode(mode)
    try:
        yield
    finally:
        internals.pop_mode()


@contextlib.contextmanager
def build_scope(layer: Any) -> Iterator[None]:
    """Lifts the `build` of `layer` out of shape inference or a compiled `call`.

    Any other `tf.function` keeps it: there, the values of its variables come
    from the function's own random seeds.
    """
    scope = get_stateless_scope()
    if scope is None:
        lift = tracing.in_compiled_call(other_than=layer)
    else:
        lift = isinstance(scope, tracing.InferenceScope)
    if (
        not lift
        or tf.executing_eagerly()
        or not tf.compat.v1.executing_eagerly_outside_functions()
        or not _FEATURE.check()
    ):
        yield
        return
    scope = _BuildScope() if tracing.in_scratch_graph() else None
    outside, kept = tracing.outside_trace(), tracing.kept_call_context()
    with tracing.replaced_scope(scope), outside, kept, _for_all_replicas():
        yield
