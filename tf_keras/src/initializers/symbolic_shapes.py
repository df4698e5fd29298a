"""Lets initializers work on shapes that are only known at run time.

An initializer passes its shape through `canonical`, or through `packed` if it
does no arithmetic on it. Both return a shape without tensors as it came. Where
`is_symbolic` then holds, the functions here stand in for the initializer's
Python arithmetic, and give the values that it would give.

TensorFlow's `initializer_shapes` does the same for its own initializers. This
package has to work on a TensorFlow that lacks that module.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v2 as tf

# The standard deviation of a unit normal that is cut off at two deviations.
_TRUNCATED_STDDEV = 0.87962566103423978


def _is_tensor(x: Any) -> bool:
    return not isinstance(x, (int, list, tuple)) and tf.is_tensor(x)


def is_symbolic(shape: Any) -> bool:
    """Returns whether `shape` is a list or tuple that holds a tensor."""
    return isinstance(shape, (list, tuple)) and any(map(_is_tensor, shape))


def _needs_int64(dim: Any) -> bool:
    if _is_tensor(dim):
        return dim.dtype == tf.int64
    return isinstance(dim, int) and dim > tf.int32.max


# Before TensorFlow 2.17, AutoGraph converts this package: `int` would cast.
@tf.autograph.experimental.do_not_convert
def canonical(shape: Any) -> Any:
    """Splits `shape` into dimensions, as ints wherever their value is known.

    Args:
        shape: Anything that an initializer takes as a shape.

    Returns:
        `shape` itself if it has no tensor in it, else a tuple of ints and
        scalar tensors of one dtype.
    """
    if _is_tensor(shape) and shape.shape.rank in (1, None):
        if not shape.shape.is_fully_defined():
            raise ValueError(
                "This initializer needs to know the number of dimensions while "
                "tracing. Set it with `tf.ensure_shape(shape, [rank])`. "
                f"Received: shape={shape}"
            )
        values = tf.get_static_value(shape)
        if values is not None:
            return tuple(values.tolist())
        shape = [shape[axis] for axis in range(shape.shape[0])]
    if not is_symbolic(shape):
        return shape
    dtype = tf.int64 if any(map(_needs_int64, shape)) else tf.int32
    dims = []
    for axis, dim in enumerate(shape):
        value = tf.get_static_value(dim)
        try:
            dims.append(int(dim if value is None else value))
        except (TypeError, NotImplementedError):
            if not (_is_tensor(dim) and dim.dtype.is_integer):
                raise TypeError(
                    f"Dimension {axis} of `shape` must be an int or a scalar "
                    f"integer tensor, such as `tf.shape(x)[{axis}]`. "
                    f"Received: shape={shape}"
                ) from None
            dims.append(tf.cast(dim, dtype))
    return tuple(dims)


def packed(shape: Any) -> Any:
    """Returns `shape` in a form that ops take even if it has int64 tensors."""
    if is_symbolic(shape) and any(map(_needs_int64, shape)):
        return tf.convert_to_tensor(canonical(shape), tf.int64)
    return shape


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


def eye(shape: Any, dtype: tf.DType) -> tf.Tensor:
    """Returns `tf.eye(*shape)`, which takes no int64 tensor."""
    return tf.eye(
        *[tf.cast(n, tf.int32) if _is_tensor(n) else n for n in shape],
        dtype=dtype,
    )


def _product(dims: Sequence[Any], dtype: tf.DType) -> tf.Tensor:
    product = tf.constant(1, dtype)
    for dim in dims:
        product *= tf.cast(dim, dtype) if _is_tensor(dim) else dim
    return product


def variance_scaling(
    initializer: Any, shape: Sequence[Any], dtype: tf.DType, nonce: int | None
) -> tf.Tensor:
    """Draws what a `VarianceScaling` does, for a canonical shape.

    The arithmetic is in float64, as Python's is, and is rounded once at the
    end. Fans would overflow float16, and their products int32.
    """
    fan_in = _product([*shape[:-2], shape[-2:][0]], tf.float64)
    fan_out = _product([*shape[:-2], shape[-1]], tf.float64)
    if initializer.mode == "fan_in":
        fan = fan_in
    elif initializer.mode == "fan_out":
        fan = fan_out
    else:
        fan = (fan_in + fan_out) / 2.0
    scale = float(initializer.scale) / tf.maximum(fan, 1.0)

    generator = initializer._random_generator
    if initializer.distribution == "uniform":
        limit = tf.cast(tf.sqrt(3.0 * scale), dtype)
        return generator.random_uniform(shape, -limit, limit, dtype, nonce)
    if initializer.distribution == "untruncated_normal":
        stddev = tf.cast(tf.sqrt(scale), dtype)
        return generator.random_normal(shape, 0.0, stddev, dtype, nonce)
    stddev = tf.cast(tf.sqrt(scale) / _TRUNCATED_STDDEV, dtype)
    return generator.truncated_normal(shape, 0.0, stddev, dtype, nonce)


def orthogonal(
    generator: Any, shape: Sequence[Any], dtype: tf.DType
) -> tf.Tensor:
    """Draws what `Orthogonal` does before its gain, for a canonical shape."""
    rows = _product(shape[:-1], tf.int64)
    cols = _product(shape[-1:], tf.int64)
    tall = [tf.maximum(rows, cols), tf.minimum(rows, cols)]
    q, r = tf.linalg.qr(generator.random_normal(tall, dtype=dtype))
    q *= tf.sign(tf.linalg.diag_part(r))
    # A permutation, since the branches of a `cond` would differ in shape.
    q = tf.transpose(q, tf.where(rows < cols, [1, 0], [0, 1]))
    return tf.reshape(q, shape)


def constant(value: Any, shape: Any, dtype: tf.DType) -> tf.Tensor:
    """Returns `tf.constant(value, dtype, shape)` for a canonical shape."""
    value = tf.constant(value, dtype)
    if value.shape.num_elements() == 1:
        return tf.fill(shape, tf.reshape(value, []))
    return tf.reshape(value, shape)
