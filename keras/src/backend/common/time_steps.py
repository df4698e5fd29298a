"""Applies a layer to a number of time steps that is unknown while tracing."""

from __future__ import annotations

from typing import Any
from typing import Callable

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
        "While",
    )
)


def _changes_state(graph: Any) -> bool:
    proto = graph.as_graph_def()
    bodies = [proto.node, *(f.node_def for f in proto.library.function)]
    ops = {node.op for body in bodies for node in body} - _HARMLESS
    return any(graph.op_def_for_type(op).is_stateful for op in ops)


def map_in_order(layer: Any, step: Callable[[Any], Any], inputs: Any) -> Any:
    """Stacks `step(i)` for each row of `inputs`, one after the other.

    Returns `None` if `step` neither changes state nor adds a loss to `layer`,
    so that the caller is free to vectorize it.
    """

    def step_and_losses(i: Any) -> tuple[Any, list[Any]]:
        # A loss belongs to the graph of the step, and leaves it as a result.
        counts = [(x, len(x._losses)) for x in layer._flatten_layers()]
        outputs, losses = step(i), []
        for sublayer, count in counts:
            losses += map(tf.reduce_sum, sublayer._losses[count:])
            del sublayer._losses[count:]
        return outputs, losses

    trial = tf.function(step_and_losses, autograph=False).get_concrete_function(
        tf.TensorSpec((), "int32")
    )
    if not trial.structured_outputs[1] and not _changes_state(trial.graph):
        return None
    outputs, losses = tf.map_fn(
        step_and_losses,
        tf.range(tf.shape(inputs)[0]),
        fn_output_signature=trial.output_dtypes,
        parallel_iterations=1,
    )
    for loss in losses:
        layer.add_loss(tf.reduce_sum(loss))
    return outputs
