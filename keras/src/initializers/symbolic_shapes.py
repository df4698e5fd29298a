"""Lets initializers work on shapes that are only known at run time.

An initializer passes its shape through `canonical`, or through `packed` if it
does no arithmetic on it. Both return a shape without tensors as it came. Where
`is_symbolic` then holds, the functions here stand in for the initializer's
Python arithmetic, and give the values that it would give.
"""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Sequence
from typing import Any

from keras.src import ops
from keras.src.backend import random
from keras.src.backend.common import dimensions
from keras.src.backend.common import standardize_dtype

# The standard deviation of a unit normal that is cut off at two deviations.
_TRUNCATED_STDDEV = 0.87962566103423978


def is_symbolic(shape: Any) -> bool:
    """Returns whether `shape` is a list or tuple that holds a tensor."""
    return isinstance(shape, (list, tuple)) and any(map(_is_tensor, shape))


def _is_tensor(x: Any) -> bool:
    return not isinstance(x, (int, list, tuple)) and ops.is_tensor(x)


def _needs_int64(dim: Any) -> bool:
    if _is_tensor(dim):
        return standardize_dtype(dim.dtype) == "int64"
    return isinstance(dim, int) and dim >= 2**31


def canonical(shape: Any) -> Any:
    """Splits `shape` into dimensions, as ints wherever their value is known.

    Args:
        shape: Anything that an initializer takes as a shape.

    Returns:
        `shape` itself if it has no tensor in it, else a tuple of ints and
        scalar tensors of one dtype.
    """
    if _is_tensor(shape):
        shape = dimensions.unstack(shape)
    if not is_symbolic(shape):
        return shape
    dtype = "int64" if any(map(_needs_int64, shape)) else "int32"
    dims = []
    for axis, dim in enumerate(shape):
        value = dimensions.static_value(dim)
        if value is not None:
            dims.append(value)
        elif _is_tensor(dim) and "int" in standardize_dtype(dim.dtype):
            dims.append(ops.cast(dim, dtype))
        else:
            raise TypeError(
                f"Dimension {axis} of `shape` must be an int or a scalar "
                f"integer tensor, such as `keras.ops.shape(x)[{axis}]`. "
                f"Received: shape={shape}"
            )
    return tuple(dims)


def packed(shape: Any) -> Any:
    """Returns `shape` in a form that ops take even if it has int64 tensors."""
    if is_symbolic(shape) and any(map(_needs_int64, shape)):
        shape = canonical(shape)
        if is_symbolic(shape):
            return ops.convert_to_tensor(shape)
    return shape


def _product(dims: Iterable[Any], dtype: str) -> Any:
    product = ops.ones((), dtype)
    for dim in dims:
        product *= ops.cast(dim, dtype) if _is_tensor(dim) else dim
    return product


def variance_scaling(initializer: Any, shape: Sequence[Any], dtype: Any) -> Any:
    """Draws what a `VarianceScaling` does, for a canonical shape.

    The arithmetic is in float64, as Python's is, and is rounded once at the
    end. Fans would overflow float16, and their products int32.
    """
    input_axes = getattr(initializer, "input_axes", None)
    output_axes = getattr(initializer, "output_axes", None)
    if input_axes is None or output_axes is None:
        receptive_field = range(len(shape) - 2)
        input_axes = [*receptive_field, max(len(shape) - 2, 0)]
        output_axes = [*receptive_field, -1]
    fan_in = _product((shape[axis] for axis in input_axes), "float64")
    fan_out = _product((shape[axis] for axis in output_axes), "float64")
    if initializer.mode == "fan_in":
        fan = fan_in
    elif initializer.mode == "fan_out":
        fan = fan_out
    else:
        fan = (fan_in + fan_out) / 2.0
    # Operators keep float64, which `ops` functions may narrow to `floatx`.
    too_small = ops.cast(fan < 1.0, "float64")
    scale = float(initializer.scale) / (fan + too_small * (1.0 - fan))

    dtype = standardize_dtype(dtype)
    kwargs = {"dtype": dtype, "seed": initializer.seed}
    if initializer.distribution == "uniform":
        limit = ops.cast((3.0 * scale) ** 0.5, dtype)
        return random.uniform(shape, minval=-limit, maxval=limit, **kwargs)
    if initializer.distribution == "untruncated_normal":
        stddev = ops.cast(scale**0.5, dtype)
        return random.normal(shape, stddev=stddev, **kwargs)
    stddev = ops.cast(scale**0.5 / _TRUNCATED_STDDEV, dtype)
    return random.truncated_normal(shape, stddev=stddev, **kwargs)


def orthogonal(shape: Sequence[Any], dtype: Any, seed: Any) -> Any:
    """Draws what `Orthogonal` does before its gain, for a canonical shape."""
    rows = _product(shape[:-1], "int32")
    cols = _product(shape[-1:], "int32")
    tall = (ops.maximum(rows, cols), ops.minimum(rows, cols))
    q, r = ops.qr(random.normal(tall, seed=seed, dtype=dtype))
    q = q * ops.sign(ops.diagonal(r))
    # Both are reshaped first, since `q` and its transpose differ in shape.
    return ops.where(
        rows < cols, ops.reshape(ops.transpose(q), shape), ops.reshape(q, shape)
    )


def identity(shape: Sequence[Any], dtype: str) -> Any:
    """Returns `ops.eye(*shape)` for a canonical shape."""
    rows, cols = (
        ops.arange(ops.cast(n, "int32"), dtype="int32") for n in shape
    )
    return ops.cast(ops.equal(rows[:, None], cols[None, :]), dtype)
