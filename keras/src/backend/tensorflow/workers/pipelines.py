"""What can be told of a `tf.data` pipeline without drawing from it."""

from __future__ import annotations

import re
from typing import Any
from typing import Callable

import tensorflow as tf

_POLICIES = tf.data.experimental.AutoShardPolicy
_RANDOM = (
    r"Random|Multinomial|TruncatedNormal|SampleDistorted"
    r"|ReadVariable|ResourceGather"  # Their values depend on the prefetching.
    r"|^State(less|ful)(?!If|While|Case|Partitioned)"
)
_RANDOM_OP = re.compile(_RANDOM)
# A `map` runs Python to augment. A source does so to make the order as well.
_RANDOM_IN_MAP = re.compile(f"{_RANDOM}|PyFunc")
_PYTHON_OP = re.compile("PyFunc|GeneratorDataset")
_MAPS = ("MapDataset", "ParallelMapDataset")
# `enumerate` hides its range in the last of these.
_COUNTERS = ("RangeDataset", "RandomDataset", "TensorDataset", "VariantDataset")


def is_split_by_rows(dataset: Any) -> bool:
    """Whether each worker makes every batch, and keeps a part of it."""
    policy = dataset.options().experimental_distribute.auto_shard_policy
    if policy != _POLICIES.AUTO:
        return policy == _POLICIES.DATA
    # Ask the rewrite itself. Of two batches, it leaves one if it divides rows,
    # and both if it divides the files before them.
    specs = tf.nest.flatten(dataset.element_spec)
    shard = tf.raw_ops.AutoShardDataset(
        input_dataset=tf.data.experimental.to_variant(dataset.repeat().take(2)),
        num_workers=2,
        index=0,
        output_types=[tf.variant] * len(specs),
        output_shapes=[None] * len(specs),
    )
    return int(tf.raw_ops.DatasetCardinality(input_dataset=shard)) == 1


def _kind(dataset: Any) -> str:
    return type(dataset).__name__.lstrip("_")


def _fold(visit: Callable[[Any, list[Any]], Any], dataset: Any) -> Any:
    """Calls `visit` on each stage, with what it returned for the inputs."""
    found: dict[int, Any] = {}
    pending = [dataset]
    while pending:  # A pipeline can be deeper than Python's stack.
        inputs = pending[-1]._inputs()
        missing = [stage for stage in inputs if id(stage) not in found]
        if missing:
            pending += missing
        else:
            stage = pending.pop()
            found[id(stage)] = visit(stage, [found[id(i)] for i in inputs])
    return found[id(dataset)]


def _is_unseeded(stage: Any) -> bool:
    return (
        _kind(stage) == "ShuffleDataset"
        and tf.get_static_value(getattr(stage, "_buffer_size", 1)) != 1
        and tf.get_static_value(getattr(stage, "_seed", 1)) == 0
        and tf.get_static_value(getattr(stage, "_seed2", 1)) == 0
    )


def _only_counts(dataset: Any) -> bool:
    """Whether it gives numbers or seeds, as `enumerate` zips rows with."""

    def visit(stage: Any, inputs: list[bool]) -> bool:
        return all(inputs) if inputs else _kind(stage) in _COUNTERS

    return _fold(visit, dataset) and all(
        isinstance(spec, tf.TensorSpec) and spec.dtype.is_integer
        for spec in tf.nest.flatten(dataset.element_spec)
    )


def shuffles_unseeded(dataset: Any) -> bool:
    """Whether a `shuffle` with neither its own seed nor a global one orders it.

    One that only picks a partner for each row, as for mixup, is augmentation.
    """

    def visit(stage: Any, inputs: list[bool]) -> bool:
        if _kind(stage) == "ZipDataset" and any(inputs):
            return all(
                unseeded or _only_counts(source)
                for source, unseeded in zip(stage._inputs(), inputs)
            )
        return any(inputs) or _is_unseeded(stage)

    return _fold(visit, dataset)


def made_in_python(dataset: Any) -> bool:
    """Whether Python code makes its elements, as that of a generator does."""

    def visit(stage: Any, inputs: list[bool]) -> bool:
        functions = [] if _kind(stage) in _MAPS else stage._functions()
        return any(inputs) or any(
            _matching_ops(each.function.graph, _PYTHON_OP) for each in functions
        )

    return _fold(visit, dataset)


def random_leaves(dataset: Any) -> list[bool]:
    """For each leaf of an element, whether chance may change its values."""
    return _fold(_after, dataset)


def _after(stage: Any, inputs: list[list[bool]]) -> list[bool]:
    kind, count = _kind(stage), len(tf.nest.flatten(stage.element_spec))
    before = [leaf for leaves in inputs for leaf in leaves]
    graphs = [wrapper.function.graph for wrapper in stage._functions()]
    is_map = kind in _MAPS
    if _is_unseeded(stage):
        return [True] * count
    if is_map:
        after = _through(graphs[0], before)
        if len(after) == count:
            return after
    elif kind == "ZipDataset" and len(before) == count:
        return before
    elif (
        inputs
        and (not graphs or kind in ("FilterDataset", "TakeWhileDataset"))
        and all(len(leaves) == count for leaves in inputs)
    ):  # It selects, orders or batches whole elements.
        return [any(column) for column in zip(*inputs)]
    pattern = _RANDOM_IN_MAP if is_map else _RANDOM_OP
    drawn = any(_matching_ops(graph, pattern) for graph in graphs)
    return [drawn or any(before) or kind == "RandomDataset"] * count


def _through(graph: Any, before: list[bool]) -> list[bool]:
    """Follows chance from a function's arguments and ops to its results."""
    arguments = graph.inputs[: len(graph.inputs) - len(graph.internal_captures)]
    if len(arguments) != len(before):
        before = [any(before)] * len(arguments)
    random = _matching_ops(graph, _RANDOM_IN_MAP)
    random |= {x.op.name for x, drawn in zip(arguments, before) if drawn}
    for op in graph.get_operations():
        if any(x.op.name in random for x in op.inputs):
            random.add(op.name)
    return [x.op.name in random for x in graph.outputs]


def _matching_ops(graph: Any, pattern: re.Pattern[str]) -> set[str]:
    """The names of the ops that match, or that call a function that does."""
    whole = graph.as_graph_def()
    bodies = {f.signature.name: f.node_def for f in whole.library.function}

    def matches(node: Any) -> bool:
        called = [node.op]
        for value in node.attr.values():
            called += [f.name for f in (value.func, *value.list.func)]
        return bool(pattern.search(node.op)) or any(
            matches(inner) for name in called for inner in bodies.get(name, ())
        )

    return {node.name for node in whole.node if matches(node)}
