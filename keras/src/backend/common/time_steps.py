"""Applies a layer to a number of time steps that is unknown while tracing."""

from __future__ import annotations

from typing import Any
from typing import Callable

from keras.src.backend.common import dimensions
from keras.src.backend.common import row_wise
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
# Once vectorized, these have no gradient, and XLA cannot compile them.
_RECURRENT = frozenset(("CudnnRNNV3", "StatelessWhile", "While"))


def _op_types(graph: Any) -> set[str]:
    proto = graph.as_graph_def()
    bodies = [proto.node, *(f.node_def for f in proto.library.function)]
    return {node.op for body in bodies for node in body}


def _only_moves_seeds(graph: Any) -> bool:
    """Whether all that a step assigns are seeds, whose draws it does not use.

    An RNN with dropout draws its masks in inference too.
    """
    assigns = [
        o for o in graph.get_operations() if o.type == "AssignVariableOp"
    ]
    bodies = graph.as_graph_def().library.function
    if any(n.op == "AssignVariableOp" for f in bodies for n in f.node_def):
        return False
    if not all(op.inputs[1].dtype.is_integer for op in assigns):
        return False
    drawn = {op.inputs[0].op for op in assigns}
    for op in graph.get_operations():
        if any(x.op in drawn for x in op.inputs):
            drawn.add(op)
    return not any(y.op in drawn for y in graph.outputs)


def _as_one_batch(
    layer: Any, inputs: Any, mask: Any, training: Any, draws: bool
) -> Any:
    """Calls `layer` once, on the rows of all steps."""

    def merged(x: Any) -> Any:
        steps, rows, *others = dimensions.shape(x)
        return tf.reshape(x, [steps * rows, *others])

    kwargs = {}
    if layer._call_has_mask_arg and mask is not None:
        kwargs["mask"] = merged(mask)
    if layer._call_has_training_arg:
        kwargs["training"] = training
    seeds = [
        g.state for x in layer._flatten_layers() for g in x._seed_generators
    ]
    starts = [tf.convert_to_tensor(seed) for seed in seeds] if draws else []
    outputs = layer.call(merged(inputs), **kwargs)
    for seed, start in zip(seeds, starts):  # As far as all steps move it.
        steps = tf.cast(tf.shape(inputs)[0], start.dtype)
        seed.assign(start + (tf.convert_to_tensor(seed) - start) * steps)
    shape = [*dimensions.shape(inputs)[:2], *dimensions.shape(outputs)[1:]]
    return tf.reshape(outputs, shape)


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


def unless_vectorizable(
    layer: Any,
    step: Callable[[Any], Any],
    inputs: Any,
    mask: Any,
    training: Any,
) -> Any:
    """Stacks `step(i)` for each step of `layer`'s time-major `inputs`.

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
    types = _op_types(trial.graph)
    changes = {
        op
        for op in types - _HARMLESS - _RECURRENT
        if trial.graph.op_def_for_type(op).is_stateful
    }
    if not (losses or assigned or changes or types & _RECURRENT):
        return None
    if (
        types & _RECURRENT
        and not (losses or assigned or changes - {"AssignVariableOp"})
        and row_wise.is_row_wise(layer.layer)
        and _only_moves_seeds(trial.graph)
    ):
        return _as_one_batch(layer.layer, inputs, mask, training, bool(changes))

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
