"""The tensors among a function's arguments and results, and how far apart two are."""

import copy
import dataclasses
import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfpatch import Error
from tfpatch.verify import drift

_COMPOSITE = (tf.RaggedTensor, tf.SparseTensor, tf.IndexedSlices, tf.experimental.ExtensionType)
_PLAIN = (np.ndarray, np.generic, numbers.Number, str, bytes, tf.Variable, type(None))


def is_data(tensor: Any) -> bool:
    return isinstance(tensor, tf.Tensor) and tensor.dtype not in (tf.resource, tf.variant)


def _fields(value: Any) -> dict[str, Any] | None:
    if isinstance(value, (type, *_COMPOSITE)) or not dataclasses.is_dataclass(value):
        return None
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def with_inputs(replace: Callable[[Any], Any], arguments: Any) -> Any:
    """`arguments`, with `replace(input)` in the place of each input."""

    def visit(leaf: Any) -> Any:
        if is_data(leaf) or isinstance(leaf, (np.ndarray, *_COMPOSITE)):
            return replace(leaf)
        if fields := _fields(leaf):
            leaf = copy.copy(leaf)
            for name, value in with_inputs(replace, fields).items():
                object.__setattr__(leaf, name, value)
        return leaf

    return tf.nest.map_structure(visit, arguments)


def comparable(result: Any) -> Any:
    """`result` in a form that a `tf.function` can return: a dataclass becomes a dict."""

    def visit(leaf: Any) -> Any:
        if (fields := _fields(leaf)) is not None:
            return comparable(fields)
        if is_data(leaf) or isinstance(leaf, _COMPOSITE + _PLAIN):
            return leaf
        if hasattr(leaf, "__tf_tensor__") and not isinstance(leaf, tf.Tensor):  # Keras's variables.
            return tf.convert_to_tensor(leaf)
        raise Error(
            f"cannot compare the {type(leaf).__name__} that the function returns; return tensors, "
            "numbers or text, alone or in lists, dicts and dataclasses"
        )

    return tf.nest.map_structure(visit, result)


def array(value: Any) -> Any:
    value = tf.constant(str(value)) if value is None or isinstance(value, str) else value
    return np.asarray(value.numpy() if tf.is_tensor(value) else value)


def distance(a: Any, b: Any) -> float:
    a, b = array(a), array(b)
    if {a.dtype.kind, b.dtype.kind} & {*"OSUib"} and not {a.dtype.kind, b.dtype.kind} & {*"fV"}:
        return 0 if np.array_equal(a, b) else math.inf
    return drift.distance([a.real, a.imag], [b.real, b.imag])


def size(value: Any) -> float:
    value = array(value)
    return drift.norm(abs(value)) if value.dtype.kind in "fcV" else 0


def epsilon(values: Any) -> float:
    names = [value.dtype.name for value in values]
    return max([drift.EPSILON["float32"], *(drift.HALF_EPSILON.get(name, 0) for name in names)])


def close(a: Any, b: Any) -> bool:
    pairs = zip(parts(array(a), array(b)), parts(array(b), array(b)), strict=True)
    return all(distance(x, y) <= max(1e-4, drift.MARGIN * epsilon([b])) * size(y) for x, y in pairs)


def parts(value: Any, plain: Any) -> list[Any]:
    """Its small values and its large ones, such as masked logits, which would hide the others."""
    if value.shape != plain.shape or not size(plain):
        return [value, value]
    return [value[abs(plain) < 1e4], value[~(abs(plain) < 1e4)]]
