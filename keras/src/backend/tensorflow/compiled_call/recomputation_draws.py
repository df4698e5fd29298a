"""Warns if a recomputed gradient depends on new values from `tf.random`."""

from __future__ import annotations

import warnings
from typing import Any

import tensorflow as tf

from keras.src.backend.tensorflow import internals

# The gradients of these read no floating-point value of the forward pass.
_LINEAR = {
    *("Add", "AddN", "AddV2", "BiasAdd", "Neg", "Sub"),
    *("AvgPool", "AvgPool3D", "Cumsum", "Mean", "Sum"),
    *("BroadcastTo", "Cast", "EnsureShape", "ExpandDims", "Identity"),
    *("Reshape", "ReverseV2", "Roll", "Squeeze", "Tile", "Transpose"),
    *("ConcatV2", "MirrorPad", "Pack", "Pad", "PadV2", "Select", "SelectV2"),
    *("GatherNd", "GatherV2", "Slice", "Split", "SplitV", "StridedSlice"),
    "Unpack",
}
# The gradient for one operand of these reads only the other.
_PRODUCTS = {
    *("BatchMatMulV2", "BatchMatMulV3", "Einsum", "MatMul", "Mul"),
    *("Conv2D", "Conv3D", "DepthwiseConv2dNative"),
}
_QUOTIENTS = frozenset(("DivNoNan", "RealDiv"))
_READS_ONLY_SHAPES = frozenset(
    ("OnesLike", "Rank", "Shape", "ShapeN", "Size", "ZerosLike")
)


def _seeds(op: Any) -> tuple[int, int] | None:
    """The seeds of an op that keeps a random stream of its own."""
    if not any(attr.name == "seed2" for attr in op.op_def.attr):
        return None
    if op.type.startswith("CudnnRNN") and not op.get_attr("dropout"):
        return None
    return op.get_attr("seed"), op.get_attr("seed2")


def _new_draws(ops: list[Any], first_graph: Any) -> set[Any]:
    """Two ops draw alike only if they have the same seeds, other than zeros."""
    draws = {op for op in ops if _seeds(op)}
    if not draws or first_graph is None:
        return draws
    earlier = set(first_graph.get_operations()) - set(ops)
    repeated = set(map(_seeds, earlier)) - {(0, 0)}
    return {op for op in draws if _seeds(op) not in repeated}


def _is_watched(x: Any) -> bool:
    """Whether the tape of the second run takes a gradient through `x`."""
    if internals.should_record is internals.MISSING:
        return True
    return internals.should_record([x])


def _read_by_gradient(op: Any) -> list[Any]:
    """The inputs whose values the gradient of `op` may depend on."""
    inputs = list(op.inputs)
    if op.type in _LINEAR:
        return [x for x in inputs if not x.dtype.is_floating]
    if op.type in _PRODUCTS and len(inputs) == 2:
        return [x for x, y in zip(inputs, inputs[::-1]) if _is_watched(y)]
    if op.type in _QUOTIENTS and not _is_watched(inputs[1]):
        return inputs[1:]
    return inputs


def _spoil(ops: list[Any], draws: set[Any], results: list[Any]) -> bool:
    """Whether the gradient of `results` can depend on one of the `draws`."""
    # The ids of tensors whose values, shapes or gradients can depend on them.
    values: set[int] = set()
    shapes: set[int] = set()
    gradients: set[int] = set()
    for op in ops:
        drawn = [x for x in op.inputs if id(x) in values]
        is_sized = any(id(x) in shapes for x in drawn)
        if op.type in _READS_ONLY_SHAPES and not is_sized:
            continue
        if drawn or op in draws:
            assigned = [x for x in op.inputs if x.dtype == tf.resource]
            values.update(map(id, (*op.outputs, *assigned)))
        if is_sized or any(not x.dtype.is_floating for x in drawn):
            shapes.update(
                id(y) for y in op.outputs if not y.shape.is_fully_defined()
            )
        if (
            op in draws
            or is_sized
            or any(id(x) in gradients for x in op.inputs)
            or (drawn and any(id(x) in values for x in _read_by_gradient(op)))
        ):
            gradients.update(id(y) for y in op.outputs if _is_watched(y))
    return any(id(y) in gradients for y in results)


def warn_of_new_draws(
    ops: list[Any], results: list[Any], first_graph: Any
) -> None:
    """Is called after a second run, which has made `results` with `ops`."""
    draws = _new_draws(ops, first_graph)
    if draws and _spoil(ops, draws, results):
        warnings.warn(
            "A rematerialized function draws from `tf.random`, which gives "
            "other values when the backward pass runs it again. A gradient "
            "that depends on them is wrong. Use `keras.random` with a "
            "`SeedGenerator`, or pass the values in as an argument.",
            stacklevel=2,
        )
