"""Batches that come from Python, and may share its arrays' memory."""

from __future__ import annotations

from typing import Any
from typing import Iterator

import tensorflow as tf

from keras.src.trainers.data_adapters import array_data_adapter

_NAME = "unshared"
# What these stages give is memory of their own.
_FILLED = {"BatchDataset", "PaddedBatchDataset", "ParallelBatchDataset"}
_PYTHON = {"EagerPyFunc", "PyFunc", "PyFuncStateless"}
_HIDDEN = "another dataset, whose stages are out of sight"
# These can cut a piece that no longer shows that it is borrowed.
_CUTS = {"RebatchDataset", "Slice", "Split", "SplitV", "StridedSlice", "Unpack"}
# The copying ops raise on other numbers, such as float8. No string is borrowed.
_COPIED = {
    *(tf.bool, tf.bfloat16, tf.float16, tf.float32, tf.float64),
    *(tf.int8, tf.int16, tf.int32, tf.int64, tf.complex64, tf.complex128),
    *(tf.uint8, tf.uint16, tf.uint32, tf.uint64),
}


def _last_steps(dataset: Any) -> Iterator[str]:
    """The stages and ops that an element passes after it was last copied."""
    kind = type(dataset).__name__.lstrip("_")
    if kind in _FILLED or getattr(dataset, "_name", None) == _NAME:
        return
    filename = getattr(dataset, "_filename", None)
    if kind == "CacheDataset" and tf.get_static_value(filename) == b"":
        return  # No op writes over what a cache still holds.
    yield kind
    specs = tf.nest.flatten(dataset.element_spec)
    if any(isinstance(spec, tf.data.DatasetSpec) for spec in specs):
        yield _HIDDEN
    for wrapper in dataset._functions():
        function = wrapper.function
        if any(x.dtype == tf.variant for x in function.captured_inputs):
            yield _HIDDEN
        if not hasattr(function, "graph"):  # As in `map_with_legacy_function`.
            yield from (node.op for node in function.definition.node_def)
            yield _HIDDEN
            continue
        graph = function.graph.as_graph_def()
        for body in (graph.node, *(f.node_def for f in graph.library.function)):
            yield from (node.op for node in body)
    for source in dataset._inputs():
        yield from _last_steps(source)


def unshared(dataset: Any, adapter: Any, strategy: Any) -> Any:
    """Returns `dataset`, copying borrowed batches that `strategy` slices."""
    if strategy.num_replicas_in_sync == 1:
        return dataset
    if isinstance(adapter, array_data_adapter.ArrayDataAdapter):
        return dataset  # It gathers its batches.
    if not isinstance(dataset, tf.data.Dataset):  # It is distributed already.
        return dataset
    steps = set(_last_steps(dataset))
    if not (steps & _PYTHON or _HIDDEN in steps):
        return dataset

    def own(x: Any) -> Any:
        if steps & _CUTS and steps & _PYTHON:
            return tf.raw_ops.DeepCopy(x=x)
        return tf.raw_ops.Snapshot(input=x)  # It passes on what is not shared.

    @tf.autograph.experimental.do_not_convert
    def copy(*batch: Any) -> Any:
        leaves = [
            own(x) if isinstance(x, tf.Tensor) and x.dtype in _COPIED else x
            for x in tf.nest.flatten(batch)
        ]
        return tf.nest.pack_sequence_as(dataset.element_spec, leaves)

    return dataset.map(copy, name=_NAME)
