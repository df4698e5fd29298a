"""Turns random words into the values of `keras.random`'s functions.

Normal values come from `erfinv`. In float32 they lie within 5.3 standard
deviations, and agree between the modes to 2e-6.
"""

from __future__ import annotations

import functools
import math
import numbers
from typing import Any

import tensorflow as tf

from keras.src.backend.common import standardize_dtype
from keras.src.backend.tensorflow.invariant import rows
from keras.src.backend.tensorflow.invariant import switch
from keras.src.backend.tensorflow.invariant import words
from keras.src.backend.tensorflow.replicas import context
from keras.src.backend.tensorflow.replicas import seeds


def _as(value: Any, dtype: Any) -> Any:
    return tf.cast(tf.convert_to_tensor(value, dtype_hint=dtype), dtype)


def uniform(shape: Any, minval: Any, maxval: Any, dtype: Any, seed: Any) -> Any:
    if tf.as_dtype(standardize_dtype(dtype)).is_integer:
        minval, maxval = tf.cast(minval, dtype), tf.cast(maxval, dtype)
        return randint(shape, minval, maxval, dtype, seed)
    dtype, wide = words.float_dtypes(dtype)
    low, high = _as(minval, wide), _as(1 if maxval is None else maxval, wide)
    step = (high - low) * 2.0 ** -words.MANTISSA[dtype]
    return tf.cast(words.whole_numbers(shape, seed, dtype) * step + low, dtype)


def normal(
    shape: Any,
    mean: Any,
    stddev: Any,
    dtype: Any,
    seed: Any,
    truncated: bool = False,
) -> Any:
    dtype, wide = words.float_dtypes(dtype)
    # Midpoints in (-1, 1) that are exact, also as `x / 2 + 1 / 2`. In the
    # tails, `erfinv` would magnify a rounding error a million times.
    half_step = 2.0 ** -words.MANTISSA[wide]
    x = words.whole_numbers(shape, seed, wide) * (2 * half_step) + (
        half_step - 1
    )
    if truncated:
        x *= math.erf(math.sqrt(2))  # At two standard deviations.
    x = tf.math.erfinv(x) * (_as(stddev, wide) * math.sqrt(2))
    if not isinstance(mean, numbers.Real) or mean != 0:
        x += _as(mean, wide)
    return tf.cast(x, dtype)


def randint(shape: Any, minval: Any, maxval: Any, dtype: Any, seed: Any) -> Any:
    narrow = tf.int32 if standardize_dtype(dtype) == "int32" else tf.int64
    low, high = (
        tf.cast(tf.ensure_shape(tf.convert_to_tensor(x, narrow), []), tf.int64)
        for x in (minval, maxval)
    )
    bits = words.draw(shape, seed, tf.uint64)
    if not switch.in_xla():  # XLA drops an assertion, and logs that it does.
        tf.debugging.Assert(
            (low < high) | (tf.size(bits, tf.int64) == 0),
            ["Need minval < maxval. Received:", low, high],
        )
    span = tf.bitcast(tf.where(low < high, high - low, 1), tf.uint64)
    return tf.cast(tf.bitcast(bits % span, tf.int64) + low, dtype)


def categorical(logits: Any, num_samples: Any, dtype: Any, seed: Any) -> Any:
    # In float64, the modes' rounding is too fine to choose another class.
    scores = tf.ensure_shape(_as(logits, tf.float64), [None, None])
    scores = tf.where(tf.math.is_finite(scores), scores, scores.dtype.min)
    sums = tf.cumsum(tf.nn.softmax(scores), axis=1)
    shape = [tf.shape(scores)[0], num_samples]
    rule = functools.partial(seeds.noise_is_per_example, logits)
    points = words.whole_numbers(shape, seed, tf.float64, rule) * 2.0**-52
    classes = tf.searchsorted(sums, points * sums[:, -1:], side="right")
    classes.set_shape(points.shape)
    return tf.cast(classes, dtype)


def dropout(inputs: Any, rate: Any, noise_shape: Any, seed: Any) -> Any:
    x = tf.convert_to_tensor(inputs)
    if not x.dtype.is_floating:
        raise ValueError(
            "Argument `inputs` must be a floating point tensor. "
            f"Received: inputs.dtype={x.dtype.name}"
        )
    if tf.is_tensor(rate):
        rate = tf.ensure_shape(_as(rate, tf.float64), [])
        limit = tf.clip_by_value(rate * 2.0**32, 0, 2**32 - 1)
        limit, scale = tf.cast(limit, tf.uint32), 1 / (1 - rate)
    elif isinstance(rate, numbers.Real) and 0 <= float(rate) < 1:
        limit = tf.constant(int(float(rate) * 2**32), tf.uint32)
        scale = 1 / (1 - float(rate))
    else:
        raise ValueError(
            "Argument `rate` must be a scalar tensor or a number in [0, 1). "
            f"Received: rate={rate}"
        )
    if noise_shape is None:
        shape = x.shape.as_list() if tf.executing_eagerly() else tf.shape(x)
    else:
        own = tf.shape(x)
        shape = [own[i] if n is None else n for i, n in enumerate(noise_shape)]

    def rule() -> bool:
        # On a replica with one row, this layer's `noise_shape` starts with 1.
        spatial = "BaseSpatialDropout" in switch.keras_layers()
        return seeds.noise_is_per_example(
            inputs, None if spatial else noise_shape
        )

    keep = words.draw(shape, seed, tf.uint32, rule, lambda bits: bits >= limit)
    outputs = tf.where(keep, x * _as(scale, x.dtype), tf.zeros((), x.dtype))
    outputs.set_shape(x.shape)
    return outputs


def shuffle(x: Any, axis: int, seed: Any) -> Any:
    shape = [tf.shape(x)[axis]]

    def rule() -> bool:
        rank = tf.convert_to_tensor(x).shape.rank
        mixes = (
            axis in (0, -(rank or 0))
            and seeds.noise_is_per_example(x)
            and rows.has_example_rows(shape)
        )
        if mixes and not switch.warn_of_mixing():
            switch.warn(
                "`keras.random.shuffle` moves rows only within one replica, "
                "so its order differs from one device's. Shuffle in the "
                "`tf.data` pipeline."
            )
        return mixes

    # Keys of 52 bits are not equal, so it is no matter how a sort breaks ties.
    keys = words.whole_numbers(shape, seed, tf.float64, rule)
    return tf.gather(x, tf.argsort(keys), axis=axis)


def warn_of_rejection(name: str, shape: Any) -> None:
    """For a sampler that takes as many bits as it happens to need."""
    if not switch.ENABLED or (
        context.replica_context() and switch.warn_of_mixing()
    ):
        return
    if switch.in_xla() or (
        context.replica_context() and rows.has_example_rows(shape)
    ):
        switch.warn(
            f"`keras.random.{name}` samples by rejection, so its values under "
            "XLA and on replicas differ from those of one device without XLA. "
            "Draw them in the `tf.data` pipeline."
        )
