"""`CenterCrop` for an image whose size is unknown while tracing."""

from __future__ import annotations

from typing import Any
from typing import Sequence

from keras.src.backend.common import dimensions
from keras.src.utils.module_utils import tensorflow as tf


def size_is_unknown(images: Any, data_format: str) -> bool:
    if not dimensions.is_symbolic(images):
        return False
    axis = -2 if data_format == "channels_first" else -3
    return images.shape[axis] is None or images.shape[axis + 1] is None


def _resample(x: Any, axis: int, length: Any, target: int, method: str) -> Any:
    """Resizes `axis` from `length` to `target`, as `tf.image.resize` does."""
    scale = tf.cast(length, "float32") / target
    centers = (tf.range(target, dtype="float32") + 0.5) * scale

    def take(positions: Any) -> Any:
        indices = tf.clip_by_value(tf.cast(positions, "int32"), 0, length - 1)
        return tf.gather(x, indices, axis=axis)

    if method == "nearest":
        return take(centers)
    positions = centers - 0.5
    below = tf.floor(positions)
    weight = tf.reshape(positions - below, [-1] + [1] * (x.ndim - axis - 1))
    low, high = take(below), take(tf.math.ceil(positions))
    return low + (high - low) * tf.cast(weight, x.dtype)


def center_crop(
    images: Any,
    size: Sequence[int],
    data_format: str,
    interpolation: str = "bilinear",
) -> Any:
    """Crops images that are at least of `size`, and resizes smaller ones.

    It takes no `cond` and no resizing op: TFLite, forward mode,
    `vectorized_map` and a gradient under XLA each refuse one of those. Both
    ways are in the graph, and the one that does not apply gets no images.
    """
    axis = images.ndim - (2 if data_format == "channels_first" else 3)
    shape = list(dimensions.shape(images))
    height, width = shape[axis : axis + 2]
    fits = tf.cast((height >= size[0]) & (width >= size[1]), "int32")
    # The largest box in the proportions of `size`, but no larger than that.
    rows = tf.clip_by_value(width * size[0] // size[1], 1, size[0])
    columns = tf.clip_by_value(height * size[1] // size[0], 1, size[1])
    rows, columns = tf.minimum(rows, height), tf.minimum(columns, width)
    top, left = (height - rows) // 2, (width - columns) // 2
    window = (slice(top, top + rows), slice(left, left + columns))
    box = images[(*[slice(None)] * axis, *window)]
    whole, small = tf.split(tf.expand_dims(box, 0), [fits, 1 - fits])

    padding: list[Any] = [[0, 0]] * whole.ndim
    if interpolation != "nearest" and small.dtype != "float64":
        small = tf.cast(small, "float32")
    for i, length in ((1, columns), (0, rows)):
        padding[axis + 1 + i] = [0, size[i] - length]
        small = _resample(small, axis + 1 + i, length, size[i], interpolation)
    # Only an empty `whole` is padded, so that its shape allows the `concat`.
    both = [tf.pad(whole, padding), tf.cast(small, images.dtype)]
    shape[axis : axis + 2] = size
    return tf.reshape(tf.concat(both, 0), shape)
