"""Follows the targets back through a pipeline, to see what may change them."""

from __future__ import annotations

from typing import Any
from typing import Iterable

from tensorflow.python.data.util import structure

from keras.src.backend.tensorflow import datasets

# These stages make each tensor of an element from the same one of their input.
_KEEPING = (
    *("Batch", "PaddedBatch", "ParallelBatch", "Unbatch", "Restructured"),
    *("Shuffle", "Repeat", "Take", "Skip", "Cache", "Prefetch", "Options"),
    *("AssertCardinality", "Rebuilt"),
)
_READING = ("LookupTableFindV2", "ReadFile")  # Stateful, but only in name.


def is_among(ops: Iterable[str]) -> bool:
    """Whether one of `ops` draws or runs Python code."""
    return any(datasets.CHANCE.search(op) or "PyFunc" in op for op in ops)


def reaches_targets(dataset: Any) -> bool:
    """False if no random op and no Python code can change the targets."""
    x, y = map(_width, dataset.element_spec[:2])
    # Each stage, with the places of the tensors that the targets are made from.
    pending = [(dataset, set(range(x, x + y)))]
    while pending:
        stage, places = pending.pop()
        kind = datasets.kind(stage)
        if kind in ("Map", "ParallelMap"):
            found = _arguments(stage._map_func.function.graph, places)
            if found is None:
                return True
            pending.append((*stage._inputs(), found))
        elif kind in (*_KEEPING, "Zip"):
            for source in stage._inputs():
                width = _width(source.element_spec)
                pending.append((source, places.intersection(range(width))))
                places = {place - width for place in places}
        elif is_among(datasets.ops(stage)):
            return True
    return False


def _width(spec: Any) -> int:
    return len(structure.get_flat_tensor_specs(spec))


def _arguments(graph: Any, places: set[int]) -> set[int] | None:
    """Those that the results at `places` are made from, unless by chance."""
    library = graph.as_graph_def().library.function
    inner = is_among(node.op for f in library for node in f.node_def)
    seen, pending = set(), [graph.outputs[place].op for place in places]
    while pending:
        if (op := pending.pop()) in seen:
            continue
        seen.add(op)
        calls = any("func" in attribute.type for attribute in op.op_def.attr)
        stateful = op.op_def.is_stateful and op.type not in _READING
        if stateful or is_among([op.type]) or (calls and inner):
            return None
        pending += [tensor.op for tensor in op.inputs]
    return {i for i, tensor in enumerate(graph.inputs) if tensor.op in seen}
