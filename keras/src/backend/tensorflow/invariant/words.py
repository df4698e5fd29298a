"""The stream of random words, of which each replica draws its own part.

Philox has the same bits with and without XLA, which TensorFlow's samplers do
not. For the seed `[key, step]`, block `i` of 128 bits has that key and the
counter `[i, step]`. A replica thus draws only the blocks of its own rows, once
it knows how many rows precede them.
"""

from __future__ import annotations

import functools
import math
from typing import Any
from typing import Callable
from typing import NamedTuple

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from keras.src.backend.common import standardize_dtype
from keras.src.backend.tensorflow.invariant import rows
from keras.src.backend.tensorflow.invariant import switch
from keras.src.backend.tensorflow.replicas import context
from keras.src.backend.tensorflow.replicas import seeds
from keras.src.random.seed_generator import draw_seed

MANTISSA = {tf.float16: 10, tf.bfloat16: 7, tf.float32: 23, tf.float64: 52}


class Drawn(NamedTuple):
    """Stands for a seed where `draw_seed` has been called already."""

    state: Any


def _canonical(shape: Any) -> Any:
    if isinstance(shape, (list, tuple)) and any(map(tf.is_tensor, shape)):
        shape = [tf.cast(size, tf.int32) for size in shape]
    return tf.convert_to_tensor(shape, dtype_hint=tf.int32)


def _within_bounds(draw: Callable[..., Any], shape: Any) -> Any:
    """XLA's op takes no shape that depends on values, as after a selection."""
    static = seeds.static_shape(shape) if switch.in_xla() else None
    if static is None or static.is_fully_defined():
        return draw(shape=shape)
    flat = tf.reshape(tf.zeros(shape, tf.bool), [-1])
    bound = tf.shape(xla.remove_dynamic_dimension_size(flat, 0))
    words = tf.reshape(tf.slice(draw(shape=bound), [0], tf.shape(flat)), shape)
    words.set_shape(static)
    return words


def draw(
    shape: Any,
    seed: Any,
    dtype: Any,
    is_per_example: Callable[[], bool] | None = None,
    convert: Callable[[Any], Any] = lambda words: words,
) -> Any:
    """Random bits as `dtype`, which is `tf.uint32` or `tf.uint64`.

    `convert` maps each word, before a replica copies its slice of them.
    """
    shape = _canonical(shape)
    first = None
    if context.replica_context():
        switch.warn_of_mixing()
        if seed is None:
            switch.warn(
                "a replica has no access to the global seed. Give each draw "
                "a `keras.random.SeedGenerator` that is made in `__init__`."
            )
        rule = is_per_example or (lambda: rows.has_example_rows(shape))
        static = seeds.static_shape(shape)
        if static.rank != 0 and rule():
            rows.warn_of_length(static[0] if static.rank else None)
            first = rows.first_element(shape)

    state = seed.state if isinstance(seed, Drawn) else draw_seed(seed)
    state = tf.cast(state, tf.int64)
    per_block = 16 // dtype.size

    def philox(shape: Any, block: Any = None) -> Any:
        counter = state * tf.constant([0, 1], tf.int64)
        if block is not None:
            counter += block * tf.constant([1, 0], tf.int64)
        op = functools.partial(
            tf.raw_ops.StatelessRandomUniformFullIntV2,
            key=tf.bitcast(tf.slice(state, [0], [1]), tf.uint64),
            counter=tf.bitcast(counter, tf.uint64),
            alg=tf.random.Algorithm.PHILOX.value,
            dtype=dtype,
        )
        return convert(_within_bounds(op, shape))

    if first is None:
        return philox(shape)
    if static.rank and math.prod(n or 1 for n in static[1:]) % per_block == 0:
        return philox(shape, first // per_block)
    size = tf.reduce_prod(tf.cast(shape, tf.int32), keepdims=True)
    words = philox(size + per_block, first // per_block)
    skipped = tf.cast(first % per_block, tf.int32)
    words = tf.reshape(tf.slice(words, [skipped], size), shape)
    words.set_shape(static)
    return words


def float_dtypes(dtype: Any) -> tuple[Any, Any]:
    """The dtype of a result, and the one in which to compute it."""
    dtype = tf.as_dtype(standardize_dtype(dtype))
    if dtype not in MANTISSA:
        raise ValueError(
            "Argument `dtype` must be float16, bfloat16, float32 or float64. "
            f"Received: dtype={dtype.name}"
        )
    return dtype, tf.float64 if dtype == tf.float64 else tf.float32


def whole_numbers(shape: Any, seed: Any, dtype: Any, rule: Any = None) -> Any:
    """As many random bits as the mantissa of `dtype` has, as exact floats."""
    dtype, wide = float_dtypes(dtype)
    unsigned = tf.uint64 if wide == tf.float64 else tf.uint32
    words = draw(shape, seed, unsigned, rule)
    spare = 8 * unsigned.size - MANTISSA[dtype]
    return tf.cast(tf.bitwise.right_shift(words, spare), wide)
