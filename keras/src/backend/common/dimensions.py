"""What is known about a shape while a function is being traced."""

from __future__ import annotations

from typing import Any

from keras.src.backend import config
from keras.src.utils.module_utils import tensorflow as tf


def _is_tf_tensor(x: Any) -> bool:
    return (
        not isinstance(x, (int, list, tuple))
        and config.backend() == "tensorflow"
        and tf.is_tensor(x)
    )


def static_value(dim: Any) -> int | None:
    """Returns `dim` as an int, or `None` if it is unknown until run time."""
    value = tf.get_static_value(dim) if _is_tf_tensor(dim) else None
    try:
        return int(dim if value is None else value)
    except (TypeError, ValueError, NotImplementedError):
        return None


def unstack(shape: Any) -> tuple[Any, ...]:
    """Like `tuple(shape)`, but also for a 1D tensor that is being traced."""
    if not _is_tf_tensor(shape):
        return tuple(shape)
    if shape.shape.rank != 1 or not shape.shape.is_fully_defined():
        raise ValueError(
            "A shape that is a tensor must be 1D, with a number of dimensions "
            "that is known while tracing. Set it with "
            f"`tf.ensure_shape(shape, [rank])`. Received: shape={shape}"
        )
    values = tf.get_static_value(shape)
    if values is not None:
        return tuple(values.tolist())
    return tuple(shape[axis] for axis in range(shape.shape[0]))
