"""Lets one formula in an initializer serve static and symbolic dimensions.

An initializer passes its shape through `canonical` on entry. The arithmetic
here is Python's on numbers, so a static shape adds nothing to the graph. On
tensors it builds ops that give the same values.

TensorFlow's `initializer_shapes` does the same for its own initializers. This
package has to work on a TensorFlow that lacks that module.
"""

from __future__ import annotations

import math
from typing import Any

import tensorflow.compat.v2 as tf


class _SymbolicShape(tuple):  # type: ignore[type-arg]
    """Ints, and at least one scalar tensor. The tensors have one dtype."""


def is_symbolic(shape: Any) -> bool:
    """Returns whether `canonical` has left a tensor in `shape`."""
    return isinstance(shape, _SymbolicShape)


def _is_tensor(x: Any) -> bool:
    return not isinstance(x, (int, float, list, tuple)) and tf.is_tensor(x)


def _is_unknown(x: Any) -> bool:
    return _is_tensor(x) and tf.get_static_value(x) is None


def _resolve(dim: Any) -> Any:
    """Returns a dimension as a number if it is known, else as a tensor."""
    if not _is_tensor(dim):
        dim = tf.compat.dimension_value(dim)
        return None if dim is None else int(dim)
    if _is_unknown(dim):
        dim = tf.convert_to_tensor(dim)  # Reads a variable.
    return dim if _is_unknown(dim) else int(tf.get_static_value(dim))


def _unstack(shape: Any) -> list[Any]:
    if not shape.shape.is_fully_defined():
        raise ValueError(
            "This initializer needs to know the number of dimensions while "
            "tracing. Set it with `tf.ensure_shape(shape, [rank])`. "
            f"Received: shape={shape}"
        )
    values = tf.get_static_value(shape)
    if values is not None:
        return [int(n) for n in values]
    return [shape[axis] for axis in range(shape.shape.as_list()[0])]


# Before TensorFlow 2.17, AutoGraph converts this package: `int` would cast.
@tf.autograph.experimental.do_not_convert
def canonical(
    shape: Any, dtype: tf.DType = tf.int64, check: bool = True
) -> Any:
    """Splits `shape` into dimensions, as ints wherever their value is known.

    Args:
        shape: Anything that an initializer takes as a shape.
        dtype: The dtype for symbolic dimensions.
        check: False leaves `None` and floats to the op that gets the shape.

    Returns:
        `shape` itself if it has no tensor in it, else a tuple of ints and
        scalar tensors.
    """
    if _is_tensor(shape) and shape.shape.rank in (1, None):
        shape = tuple(_unstack(shape))
    if not isinstance(shape, (list, tuple)) or not any(map(_is_tensor, shape)):
        return shape
    dims = tuple(map(_resolve, shape))
    if not any(map(_is_tensor, dims)):
        return dims
    for axis, dim in enumerate(dims if check else ()):
        if dim is None or (
            _is_tensor(dim) and (dim.shape.rank or not dim.dtype.is_integer)
        ):
            raise TypeError(
                f"Dimension {axis} of `shape` must be an int or a scalar "
                f"integer tensor, such as `tf.shape(x)[{axis}]`. "
                f"Received: shape={shape}"
            )
    return _SymbolicShape(cast(dim, dtype) for dim in dims)


def cast(x: Any, dtype: tf.DType) -> Any:
    """Casts a tensor. A number stays as it is, for an op to convert."""
    return tf.cast(x, dtype) if _is_unknown(x) else x


def as_float(dim: Any) -> Any:
    """Returns `float(dim)`. A tensor gets a Python float's precision."""
    return tf.cast(dim, tf.float64) if _is_unknown(dim) else float(dim)


@tf.autograph.experimental.do_not_convert
def coefficient(x: Any, shape: Any) -> Any:
    """Returns `x`, as a float if it is to meet the fans of a symbolic shape."""
    return as_float(x) if is_symbolic(shape) else x


def sqrt(x: Any) -> Any:
    """Returns `math.sqrt(x)`."""
    return tf.sqrt(x) if _is_unknown(x) else math.sqrt(x)


def maximum(a: Any, b: Any) -> Any:
    """Returns `max(a, b)`."""
    if _is_unknown(a):
        return tf.maximum(a, b)
    return tf.maximum(b, a) if _is_unknown(b) else max(a, b)


def minimum(a: Any, b: Any) -> Any:
    """Returns `min(a, b)`."""
    if _is_unknown(a):
        return tf.minimum(a, b)
    return tf.minimum(b, a) if _is_unknown(b) else min(a, b)


def transpose_if(condition: Any, matrix: tf.Tensor) -> tf.Tensor:
    """Returns the transpose of `matrix` if `condition` holds, else `matrix`."""
    if _is_unknown(condition):
        # A permutation, since the branches of a `cond` would differ in shape.
        return tf.transpose(matrix, tf.where(condition, [1, 0], [0, 1]))
    return tf.linalg.matrix_transpose(matrix) if condition else matrix


def constant(value: Any, shape: Any, dtype: tf.DType) -> tf.Tensor:
    """Returns `tf.constant(value, dtype, shape)` for a symbolic shape."""
    value, shape = tf.constant(value, dtype), tf.convert_to_tensor(shape)
    if value.shape.num_elements() == 1:
        return tf.fill(shape, tf.reshape(value, []))
    return tf.reshape(value, shape)


def nonce(partition_offset: Any) -> int | None:
    """Returns what sets a partition's random values apart from the others'."""
    offset = canonical(partition_offset)
    if is_symbolic(offset):
        axis = [_is_tensor(dim) for dim in offset].index(True)
        raise TypeError(
            "A random initializer hashes `partition_offset` into its seed, but "
            f"dimension {axis} of it is only known at run time. Pass it as a "
            f"Python int. Received: partition_offset={partition_offset}"
        )
    return hash(offset) if offset else None
