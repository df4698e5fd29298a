"""Sends values between workers in types that the collectives take."""

from __future__ import annotations

from typing import Any
from typing import Callable

import numpy as np
import tensorflow as tf

# A GPU refuses to all-reduce int32 and bfloat16.
_REDUCED = (tf.float16, tf.float32, tf.float64, tf.int64)
_GATHERED = (*_REDUCED, tf.int32)


def _dtype(strategy: Any, value: Any) -> Any:
    """The type of each replica's dense tensor, or `None` for anything else."""
    parts = strategy.experimental_local_results(value)
    dense = all(isinstance(part, tf.Tensor) for part in parts)
    return parts[0].dtype if dense else None


def _each(fn: Callable[[Any], Any], value: Any) -> Any:
    return tf.nest.map_structure(fn, value, expand_composites=True)


def widen_log(strategy: Any, value: Any) -> Any:
    """Returns `value` in a type that can be averaged over the workers."""
    if isinstance(value, (int, np.generic, np.ndarray)):
        value = tf.convert_to_tensor(value)
    dtype = _dtype(strategy, value)
    if dtype is None or dtype in _REDUCED:
        return value
    if not (dtype.is_floating or dtype.is_integer or dtype.is_bool):
        return value
    wide = tf.float32 if dtype.is_floating else tf.float64
    return _each(lambda part: tf.cast(part, wide), value)


def gather(concat: Callable[[Any, Any], Any], value: Any, strategy: Any) -> Any:
    """`concat(value, strategy)`, also for types that it cannot gather."""
    dtype = _dtype(strategy, value)
    if dtype is None or dtype in _GATHERED:
        return concat(value, strategy)

    def via(encode: Callable[[Any], Any]) -> Any:
        return concat(_each(encode, value), strategy)

    if dtype == tf.string:
        return _gather_strings(via)
    if dtype.is_complex:
        return tf.complex(via(tf.math.real), via(tf.math.imag))
    if dtype == tf.uint64:
        return tf.bitcast(via(lambda part: tf.bitcast(part, tf.int64)), dtype)
    exact = tf.int64 if dtype == tf.uint32 else tf.float32
    return tf.cast(via(lambda part: tf.cast(part, exact)), dtype)


def _gather_strings(via: Callable[[Any], Any]) -> Any:
    lengths = via(tf.strings.length)
    width = tf.maximum(tf.reduce_max(lengths), 1)

    def encode(part: Any) -> Any:
        codes = tf.io.decode_raw(part, tf.uint8, fixed_length=width)
        return tf.cast(codes, tf.int32)

    letters = tf.gather([bytes([code]) for code in range(256)], via(encode))
    padded = tf.strings.reduce_join(letters, axis=-1)
    return tf.strings.substr(padded, tf.zeros_like(lengths), lengths)
