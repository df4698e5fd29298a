"""What is known about a shape while a function is being traced."""

from __future__ import annotations

import re
import sys
from typing import Any

from keras.src import backend
from keras.src.backend.common.stateless_scope import in_stateless_scope
from keras.src.utils.module_utils import tensorflow as tf


def is_tensor(x: Any) -> bool:
    """Like `ops.is_tensor`, but quick for the parts of a plain shape."""
    if isinstance(x, (int, float, list, tuple)):
        return False
    from keras.src import ops  # The ops import this module.

    return ops.is_tensor(x)


def resolve(x: Any) -> Any:
    """Returns `x`, or its value if it is a tensor that the backend can fold."""
    # Where a backend lacks this module, `int()` takes any tensor with a value.
    if is_tensor(x) and hasattr(backend, "static_values"):
        return backend.static_values.resolve(x)
    return x


def static_value(dim: Any) -> int | None:
    """Returns `dim` as an int, or `None` if it is unknown until run time."""
    try:
        return int(resolve(dim))
    except (TypeError, ValueError, NotImplementedError):
        return None


def unstack(shape: Any) -> tuple[Any, ...]:
    """Like `tuple(shape)`, but also for a 1D tensor that is being traced."""
    if not is_tensor(shape):
        return tuple(shape)
    try:
        (rank,) = map(int, shape.shape)
    except (TypeError, ValueError):
        raise ValueError(
            "A shape that is a tensor must be 1D, with a number of dimensions "
            "that is known while tracing. Pass a tuple of its dimensions, or "
            f"ensure that its length is static. Received: shape={shape}"
        ) from None
    vector = resolve(shape)
    dims = [vector[axis] for axis in range(rank)]
    return tuple(dims if is_tensor(vector) else map(int, dims))


# Only TensorFlow traces with dimensions that are unknown until run time. It
# does so under any backend, for the preprocessing layers of a `tf.data`
# pipeline. On other values, what follows is plain Python and adds no op.


def is_symbolic(*values: Any) -> bool:
    """Whether any of the values is a tensor of a TensorFlow graph."""
    return any(
        not isinstance(x, int)
        and "tensorflow" in sys.modules
        and tf.is_symbolic_tensor(x)
        for x in values
    )


def shape(x: Any) -> Any:
    """`x.shape`, with a scalar tensor for each unknown dimension.

    If the rank is unknown too, the whole of it is one tensor.
    """
    if is_symbolic(x) and x.shape.rank is None:
        return tf.shape(x)
    dims = tuple(x.shape)
    if not is_symbolic(x) or None not in dims:
        return dims
    sizes = tf.shape(x)
    return tuple(sizes[i] if dim is None else dim for i, dim in enumerate(dims))


def size(x: Any, axis: int) -> Any:
    """`x.shape[axis]`, or a scalar tensor if that is unknown."""
    dim = x.shape[axis]
    return tf.shape(x)[axis] if dim is None and is_symbolic(x) else dim


def cast(dim: Any, dtype: Any) -> Any:
    """Lets `dim` take part in arithmetic of `dtype`, as a Python int can."""
    return tf.cast(dim, dtype) if is_symbolic(dim) else dim


def to_float(dim: Any) -> Any:
    return tf.cast(dim, "float32") if is_symbolic(dim) else float(dim)


def maximum(a: Any, b: Any) -> Any:
    return tf.maximum(a, b) if is_symbolic(a, b) else max(a, b)


def minimum(a: Any, b: Any) -> Any:
    return tf.minimum(a, b) if is_symbolic(a, b) else min(a, b)


def fails(condition: Any, message: str, in_xla: bool = False) -> Any:
    """Returns `condition`, for the caller to raise an error if it is true.

    One that is unknown while tracing counts as false. The graph then raises
    `message` if it turns out to be true. XLA drops assertions; `in_xla` has it
    check a condition that depends only on shapes while it compiles.
    """
    if not is_symbolic(condition):
        return condition
    if not tf.__internal__.get_enclosing_xla_context():
        tf.debugging.Assert(tf.logical_not(condition), [message])
    elif in_xla:
        # The error quotes this name. The assertion only keeps the op alive.
        name = re.sub(r"\W+", "_", message).strip("_")
        size = tf.cast(condition, "int32")
        nothing = tf.reshape(tf.zeros([0], "int32"), [size], name=name)
        tf.debugging.Assert(True, [nothing])
    return False


def unequal(a: Any, b: Any) -> Any:
    """`a != b`. In a `tf.Graph`, that operator would compare identities."""
    return tf.not_equal(a, b) if is_symbolic(a, b) else a != b


def differ(a: Any, b: Any, message: str) -> bool:
    """`fails(a != b, message)` for two results of `shape`."""
    if is_symbolic(a, b):
        a, b = (tf.cast(tf.convert_to_tensor(x), "int32") for x in (a, b))
        m, n = tf.size(a), tf.size(b)
        dims = unequal(tf.pad(a, [[0, n]]), tf.pad(b, [[0, m]]))
        return fails(tf.reduce_any(dims) | unequal(m, n), message)
    return len(a) != len(b) or any(
        fails(unequal(m, n), message) for m, n in zip(a, b) if m is not n
    )


def cond(condition: Any, if_true: Any, if_false: Any) -> Any:
    """Calls one of two functions that return a tuple of scalars."""
    if not is_symbolic(condition):
        return if_true() if condition else if_false()
    if in_stateless_scope():  # It cannot keep the updates of a branch's graph.
        pairs = zip(if_true(), if_false())
        return tuple(tf.where(condition, a, b) for a, b in pairs)
    return tf.cond(condition, if_true, if_false)
