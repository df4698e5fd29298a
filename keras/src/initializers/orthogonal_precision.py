"""The precision in which `Orthogonal` factorizes its matrix."""

from __future__ import annotations

from typing import Any

from keras.src import backend
from keras.src import ops
from keras.src.backend import config
from keras.src.backend.common import standardize_dtype


def _is_bfloat16(dtype: Any) -> bool:
    # `standardize_dtype` refuses aliases that `random.normal` may take.
    return "bfloat16" in str(dtype or config.floatx())


def draw_dtype(dtype: Any) -> Any:
    """Returns the dtype in which to draw the matrix for a result in `dtype`."""
    # QR takes no bfloat16, and a matrix of so few values can be singular.
    return "float32" if _is_bfloat16(dtype) else dtype


def qr(matrix: Any, dtype: Any) -> list[Any]:
    """Returns Q and R in `dtype`, for a tall matrix in `draw_dtype(dtype)`."""

    def through_float32(result_dtype: str) -> list[Any]:
        factors = ops.qr(ops.cast(matrix, "float32"))
        return [ops.cast(factor, result_dtype) for factor in factors]

    if _is_bfloat16(dtype):
        return through_float32("bfloat16")
    if standardize_dtype(matrix.dtype) != "float16":
        return list(ops.qr(matrix))
    # A backend that has a float16 kernel says how far it is good. That far it
    # is used, so that a seed keeps its values.
    if not hasattr(backend, "qr_limits"):
        return through_float32("float16")
    rows, limit = matrix.shape[0], backend.qr_limits.MAX_FLOAT16_ROWS
    if rows is not None and rows <= limit:
        return list(ops.qr(matrix))
    if rows is not None:  # In a graph, `tf.cond` refuses a Python bool.
        return through_float32("float16")
    return ops.cond(
        ops.shape(matrix)[0] > limit,
        lambda: through_float32("float16"),
        lambda: list(ops.qr(matrix)),
    )
