"""Applies a layer to a number of time steps that is unknown while tracing."""

from __future__ import annotations

from typing import Any
from typing import Callable

from keras.src.backend.common.stateless_scope import StatelessScope
from keras.src.backend.common.stateless_scope import get_stateless_scope
from keras.src.utils.module_utils import tensorflow as tf

# TensorFlow calls these stateful, but they change nothing by themselves.
_HARMLESS = frozenset(
    (
        "Assert",
        "Case",
        "If",
        "LookupTableFindV2",
        "LookupTableSizeV2",
        "ReadVariableOp",
        "ResourceGather",
        "ResourceGatherNd",
        "StatefulPartitionedCall",
        "VariableShape",
    )
)


def _needs_a_loop(graph: Any) -> bool:
    proto = graph.as_graph_def()
    bodies = [proto.node, *(f.node_def for f in proto.library.function)]
    ops = {node.op for body in bodies for node in body}
    # A vectorized loop has no gradient, and XLA cannot compile it.
    if ops & {"While", "StatelessWhile"}:
        return True
    return any(graph.op_def_for_type(op).is_stateful for op in ops - _HARMLESS)


class _StepScope(StatelessScope):
    """Keeps the tensors of a step's graph out of the enclosing scope."""

    def __init__(self, outer: Any, collect_losses: bool) -> None:
        super().__init__(collect_losses=collect_losses)
        self.outer = outer
        self.assigned: dict[int, Any] = {}

    def add_update(self, update: Any) -> None:
        self.assigned[id(update[0])] = update[0]
        super().add_update(update)

    def get_current_value(self, variable: Any) -> Any:
        if id(variable) in self.state_mapping:
            return self.state_mapping[id(variable)]
        return self.outer.get_current_value(variable)


def _value(scope: Any, variable: Any) -> Any:
    """The value of `variable` in its own dtype, which `.value` may cast."""
    value = scope.get_current_value(variable)
    if value is None:
        value = variable.value if variable._value is None else variable._value
    return tf.cast(tf.convert_to_tensor(value), variable.dtype)


def map_in_order(layer: Any, step: Callable[[Any], Any], inputs: Any) -> Any:
    """Stacks `step(i)` for each row of `inputs`, one after the other.

    Returns `None` if `step` changes no state, adds no loss to `layer` and holds
    no loop, so that the caller is free to vectorize it.
    """
    outer = get_stateless_scope()
    collects = outer is not None and outer.collect_losses
    assigned: dict[int, Any] = {}

    def run(i: Any, state: Any) -> tuple[Any, list[Any], Any]:
        # Losses, and the updates of a stateless scope, belong to the graph of
        # the step. They leave it as results.
        if outer is not None:
            with _StepScope(outer, collects) as scope:
                scope.state_mapping.update(state)
                outputs = step(i)
            assigned.update(scope.assigned)
            return outputs, scope.losses, scope.state_mapping
        counts = [(x, len(x._losses)) for x in layer._flatten_layers()]
        outputs, losses = step(i), []
        for sublayer, count in counts:
            losses += sublayer._losses[count:]
            del sublayer._losses[count:]
        return outputs, losses, state

    trial = tf.function(
        lambda i: run(i, {})[:2], autograph=False
    ).get_concrete_function(tf.TensorSpec((), "int32"))
    output, losses = trial.structured_outputs
    if not (losses or assigned or _needs_a_loop(trial.graph)):
        return None

    def body(i: Any, rows: Any, totals: Any, state: Any) -> Any:
        row, losses, state = run(i, state)
        totals = [a + tf.reduce_sum(b) for a, b in zip(totals, losses)]
        return i + 1, rows.write(i, row), totals, state

    count = tf.shape(inputs)[0]
    _, rows, totals, state = tf.while_loop(
        lambda i, *_: i < count,
        body,
        (
            0,
            tf.TensorArray(output.dtype, count, element_shape=output.shape),
            [tf.zeros((), loss.dtype) for loss in losses],
            {key: _value(outer, v) for key, v in assigned.items()},
        ),
        parallel_iterations=1,
        maximum_iterations=count,
    )
    for key, variable in assigned.items():
        outer.add_update((variable, state[key]))
    for total in totals:
        layer.add_loss(total)
    return rows.stack()
