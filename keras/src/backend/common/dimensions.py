"""What is known about a shape while a function is being traced."""

from __future__ import annotations

from typing import Any

from keras.src import backend
from keras.src import ops


def is_tensor(x: Any) -> bool:
    """Like `ops.is_tensor`, but quick for the parts of a plain shape."""
    return not isinstance(x, (int, float, list, tuple)) and ops.is_tensor(x)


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
