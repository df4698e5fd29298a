"""Lets one formula in an initializer serve static and symbolic dimensions.

An initializer passes its shape through `canonical` on entry. The arithmetic
here is Python's on numbers, so a static shape adds nothing to the graph. On
tensors it builds ops that give the same values. It does so with operators,
which keep 64 bits where `ops` functions may narrow to 32.
"""

from __future__ import annotations

import math
from typing import Any

from keras.src import backend
from keras.src import ops
from keras.src.backend.common import dimensions
from keras.src.backend.common import standardize_dtype


class _SymbolicShape(tuple):  # type: ignore[type-arg]
    """Ints, and at least one scalar tensor. The tensors have one dtype."""


def is_symbolic(shape: Any) -> bool:
    """Returns whether `canonical` has left a tensor in `shape`."""
    return isinstance(shape, _SymbolicShape)


def _is_unknown(x: Any) -> bool:
    return dimensions.is_tensor(x) and dimensions.static_value(x) is None


def _scalar(dim: Any) -> Any:
    if dimensions.is_tensor(dim) and dim.shape == (1,):
        dim = ops.reshape(dim, ())
    return dimensions.resolve(dim)


def canonical(shape: Any, dtype: str = "int64", check: bool = True) -> Any:
    """Splits `shape` into dimensions, as ints wherever their value is known.

    Args:
        shape: Anything that an initializer takes as a shape.
        dtype: The dtype for symbolic dimensions.
        check: False leaves `None` and floats to the op that gets the shape.

    Returns:
        `shape` itself if it has no tensor in it, else a tuple of ints and
        scalar tensors.
    """
    if dimensions.is_tensor(shape):
        shape = dimensions.unstack(shape)
    is_sequence = isinstance(shape, (list, tuple))
    if not is_sequence or not any(map(dimensions.is_tensor, shape)):
        return shape
    dims = []
    for axis, dim in enumerate(map(_scalar, shape)):
        value = dimensions.static_value(dim)
        if value is not None:
            dims.append(value)
        elif _is_unknown(dim) and "int" in standardize_dtype(dim.dtype):
            dims.append(ops.cast(dim, dtype))
        elif not check:
            dims.append(dim)
        else:
            raise TypeError(
                f"Dimension {axis} of `shape` must be an int or a scalar "
                f"integer tensor, such as `keras.ops.shape(x)[{axis}]`. "
                f"Received: shape={shape}"
            )
    return _SymbolicShape(dims) if any(map(_is_unknown, dims)) else tuple(dims)


def packed(shape: Any) -> Any:
    """Lets an op take a `shape` that holds a variable, or mixes dtypes."""
    if not isinstance(shape, (list, tuple)):
        return shape
    tensors = list(filter(dimensions.is_tensor, shape))
    if not tensors:
        return shape
    is_mixed = len({standardize_dtype(dim.dtype) for dim in tensors}) > 1
    if is_mixed or any(isinstance(dim, backend.Variable) for dim in tensors):
        shape = canonical(shape)
    return ops.convert_to_tensor(shape) if is_symbolic(shape) else shape


def cast(x: Any, dtype: Any) -> Any:
    """Casts a tensor. A number stays as it is, for an op to convert."""
    return ops.cast(x, standardize_dtype(dtype)) if _is_unknown(x) else x


def as_float(dim: Any) -> Any:
    """Returns `float(dim)`. A tensor gets a Python float's precision."""
    return ops.cast(dim, "float64") if _is_unknown(dim) else float(dim)


def coefficient(x: Any, shape: Any) -> Any:
    """Returns `x`, as a float if it is to meet the fans of a symbolic shape."""
    return as_float(x) if is_symbolic(shape) else x


def sqrt(x: Any) -> Any:
    """Returns `math.sqrt(x)`."""
    return x**0.5 if _is_unknown(x) else math.sqrt(x)


def maximum(a: Any, b: Any) -> Any:
    """Returns `max(a, b)`."""
    if _is_unknown(a) or _is_unknown(b):
        gap = b - a
        return a + gap * ops.cast(gap > 0, gap.dtype)
    return max(a, b)


def minimum(a: Any, b: Any) -> Any:
    """Returns `min(a, b)`."""
    if _is_unknown(a) or _is_unknown(b):
        return a + b - maximum(a, b)
    return min(a, b)


def transpose_if(condition: Any, matrix: Any) -> Any:
    """Returns the elements of `matrix`, transposed if `condition` holds.

    The caller reshapes them: they come flat for a symbolic `condition`, on
    which their shape would depend.
    """
    if _is_unknown(condition):
        return ops.where(
            condition, ops.ravel(ops.transpose(matrix)), ops.ravel(matrix)
        )
    return ops.transpose(matrix) if condition else matrix
