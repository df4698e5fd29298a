"""Follows the targets back through a pipeline, to see what may change them."""

from __future__ import annotations

from typing import Any
from typing import Iterable

import tensorflow as tf
from tensorflow.python.data.util import structure

from keras.src.backend.tensorflow import datasets

# These stages make each tensor of an element from the same one of their input.
_KEEPING = (
    *("Batch", "PaddedBatch", "ParallelBatch", "Unbatch", "Restructured"),
    *("Shuffle", "Repeat", "Take", "Skip", "Cache", "Prefetch", "Options"),
    *("AssertCardinality", "IgnoreErrors", "Rebuilt", "Rebatch", "Snapshot"),
)
_OPAQUE = ("", "Variant", "DataServiceDatasetV1", "DataServiceDatasetV2")
# These are stateful only in name.
_READING = ("LookupTableFindV2", "ReadFile", "CheckNumerics")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")


def is_in(dataset: Any) -> bool:
    """Whether the pipeline may draw or run Python code."""
    hidden = any(map(_hides_dataset, datasets.stages(dataset)))
    return hidden or _is_among(datasets.ops(dataset))


def reaches_targets(dataset: Any) -> bool:
    """False if no random op and no Python code can change the targets."""
    x, y = map(_width, dataset.element_spec[:2])
    # Each stage, with the places of the tensors that the targets are made from.
    pending = [(dataset, set(range(x, x + y)))]
    while pending:
        stage, places = pending.pop()
        kind = datasets.kind(stage)
        if kind in ("Map", "ParallelMap", "Filter"):
            if datasets.is_legacy(function := stage._functions()[0].function):
                return True
            graph = function.graph
            found = _arguments(graph, {0} if kind == "Filter" else places)
            if found is None:
                return True
            places = places | found if kind == "Filter" else found
        elif kind not in (*_KEEPING, "Zip"):
            if is_in(stage):
                return True
            continue
        for source in stage._inputs():
            width = _width(source.element_spec)
            if own := places.intersection(range(width)):
                pending.append((source, own))
            places = {place - width for place in places}
    return False


def _is_among(ops: Iterable[str]) -> bool:
    return any(datasets.CHANCE.search(op) or "PyFunc" in op for op in ops)


def _hides_dataset(stage: Any) -> bool:
    """Whether it is, holds or captures a dataset whose ops cannot be seen."""
    if datasets.kind(stage) in _OPAQUE:
        return True
    held = [] if stage._inputs() else tf.nest.flatten(stage.element_spec)
    captured = (w.function.captured_inputs for w in stage._functions())
    return any(isinstance(spec, tf.data.DatasetSpec) for spec in held) or any(
        tensor.dtype == tf.variant for each in captured for tensor in each
    )


def _width(spec: Any) -> int:
    return len(structure.get_flat_tensor_specs(spec))


def _arguments(graph: Any, places: set[int]) -> set[int] | None:
    """The inputs that the results at `places` come from, unless by chance."""
    library = graph.as_graph_def().library.function
    inner = _is_among(node.op for f in library for node in f.node_def)
    seen, pending = set(), [graph.outputs[place] for place in places]
    while pending:
        if (tensor := pending.pop()).name in seen:
            continue
        seen.add(tensor.name)
        if (op := tensor.op).type in _CALLS:
            called = graph._get_function(op.get_attr("f").name).graph
            if (found := _arguments(called, {tensor.value_index})) is None:
                return None
            pending += [op.inputs[place] for place in found]
            continue
        calls = any("func" in attribute.type for attribute in op.op_def.attr)
        stateful = op.op_def.is_stateful and op.type not in _READING
        if stateful or _is_among([op.type]) or (calls and inner):
            return None
        pending += op.inputs
    return {i for i, tensor in enumerate(graph.inputs) if tensor.name in seen}
