"""Tells what the order of a `tf.data.Dataset` in one epoch depends on."""

from __future__ import annotations

from typing import Any
from typing import Iterator
from typing import NamedTuple

import tensorflow as tf

# These start their input once, when they are started themselves.
_STARTS_INPUT_ONCE = {
    f"{name}Dataset"
    for name in [
        "AssertCardinality",
        "Batch",
        "Filter",
        "FlatMap",
        "Interleave",
        "Map",
        "Options",
        "PaddedBatch",
        "ParallelBatch",
        "ParallelInterleave",
        "ParallelMap",
        "Prefetch",
        "Restructured",
        "Shard",
        "Shuffle",
        "Skip",
        "Take",
        "Unbatch",
        "Zip",
    ]
}
# What these change outlives an iterator.
_LASTING_OPS = {
    "AssignAddVariableOp",
    "AssignSubVariableOp",
    "AssignVariableOp",
    "EagerPyFunc",
    "PyFunc",
    "RngReadAndSkip",
}


class Order(NamedTuple):
    """How a dataset orders its epochs.

    Attributes:
        unseeded: It is shuffled differently in each process.
        moves_on: An epoch can depend on the earlier ones.
        must_read: To start those is not enough; they have to be read.
    """

    unseeded: bool = False
    moves_on: bool = False
    must_read: bool = False


def _stages(dataset: Any, once: bool) -> Iterator[tuple[Any, bool]]:
    """Each stage, and whether every epoch starts it exactly once."""
    yield dataset, once
    once = once and type(dataset).__name__.lstrip("_") in _STARTS_INPUT_ONCE
    for source in dataset._inputs():
        yield from _stages(source, once)


def _keeps_state(function: Any) -> bool:
    if any(t.dtype == tf.variant for t in function.captured_inputs):
        return True  # Another dataset, which may reshuffle.
    graph = function.graph.as_graph_def()
    bodies = [graph.node, *(f.node_def for f in graph.library.function)]
    return any(node.op in _LASTING_OPS for body in bodies for node in body)


def order_of(dataset: Any) -> Order:
    if not isinstance(dataset, tf.data.Dataset):
        dataset = getattr(dataset, "_original_dataset", None)
    if dataset is None:  # From a function; its stages are out of sight.
        return Order(moves_on=True, must_read=True)
    unseeded = moves_on = must_read = False
    for stage, once in _stages(dataset, True):
        if hasattr(stage, "_seed2"):
            unseeded |= not (int(stage._seed) or int(stage._seed2))
            if getattr(stage, "_reshuffle_each_iteration", True):
                moves_on = True
                must_read |= not once
        if any(_keeps_state(each.function) for each in stage._functions()):
            moves_on = must_read = True
    return Order(unseeded, moves_on, must_read)
