"""The precision in which `Orthogonal` factorizes its matrix."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v2 as tf

# The float16 kernel sums in float16, which cannot count further than this. A
# column's squared norm is then 5% off, and 100% at 32768 rows. Smaller matrices
# stay with that kernel, so that a seed keeps its values.
_MAX_FLOAT16_ROWS = 2048


def draw_dtype(dtype: tf.DType) -> tf.DType:
    """Returns the dtype in which to draw the matrix for a result in `dtype`."""
    # QR takes no bfloat16, and a matrix of so few values can be singular.
    return tf.float32 if dtype == tf.bfloat16 else dtype


def factorize(matrix: tf.Tensor, dtype: tf.DType) -> list[Any]:
    """Returns Q and the diagonal of R, by way of float32 where that is needed.

    Args:
        matrix: A square or tall matrix in `draw_dtype(dtype)`.
        dtype: The dtype of the results.
    """

    def factors(a: tf.Tensor) -> list[Any]:
        q, r = tf.linalg.qr(a)
        return [q, tf.linalg.tensor_diag_part(r)]

    def through_float32() -> list[Any]:
        return [tf.cast(x, dtype) for x in factors(tf.cast(matrix, tf.float32))]

    if dtype == tf.bfloat16:
        return through_float32()
    if dtype != tf.float16:
        return factors(matrix)
    rows = matrix.shape.as_list()[0]
    if rows is not None:
        too_tall = rows > _MAX_FLOAT16_ROWS
        return through_float32() if too_tall else factors(matrix)
    # Not `cond`: before 2.13, XLA then draws other values, or none at all.
    too_tall = tf.shape(matrix)[0] > _MAX_FLOAT16_ROWS
    return [
        tf.where(too_tall, wide, narrow)
        for wide, narrow in zip(through_float32(), factors(matrix))
    ]
