"""`CenterCrop` for an image whose size is unknown while tracing."""

from __future__ import annotations

from typing import Any
from typing import Callable
from typing import Sequence

from keras.src.utils.module_utils import tensorflow as tf


def _resample(x: Any, axis: int, length: Any, target: int, method: str) -> Any:
    """Resizes the central `length` elements of `axis` to `target`."""
    start = (tf.shape(x)[axis] - length) // 2
    scale = tf.cast(length, "float32") / target
    centers = (tf.range(target, dtype="float32") + 0.5) * scale

    def take(positions: Any) -> Any:
        indices = tf.clip_by_value(tf.cast(positions, "int32"), 0, length - 1)
        return tf.gather(x, start + indices, axis=axis)

    if method == "nearest":
        return take(centers)
    below, above = tf.floor(centers - 0.5), tf.math.ceil(centers - 0.5)
    weight = tf.reshape(centers - 0.5 - below, [-1] + [1] * (-axis - 1))
    low, high = take(below), take(above)
    return tf.where(
        weight > 0, low + (high - low) * tf.cast(weight, x.dtype), low
    )


def center_crop(
    images: Any,
    size: Sequence[int],
    data_format: str,
    crop: Callable[[], Any],
    resize: Callable[[], Any],
    interpolation: str = "bilinear",
) -> Any:
    """Returns `crop()` if the images are at least of `size`, or `resize()`."""
    axis = -2 if data_format == "channels_first" else -3
    height, width = tf.shape(images)[axis], tf.shape(images)[axis + 1]
    fits = (height >= size[0]) & (width >= size[1])
    shape = images.shape.as_list()
    shape[axis], shape[axis + 1] = size
    if not tf.__internal__.get_enclosing_xla_context():
        images = tf.cond(fits, crop, lambda: tf.cast(resize(), images.dtype))
        return tf.ensure_shape(images, shape)
    # XLA would compile both branches, and has no gradient for `resize`. A crop
    # is a resampling at a scale of 1, so one formula can do both.
    lengths = (
        tf.clip_by_value(width * size[0] // size[1], 1, height),
        tf.clip_by_value(height * size[1] // size[0], 1, width),
    )
    for i, target in enumerate(size):
        length = tf.where(fits, target, lengths[i])
        images = _resample(images, axis + i, length, target, interpolation)
    return tf.ensure_shape(images, shape)
