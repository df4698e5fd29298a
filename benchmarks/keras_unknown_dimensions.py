"""Times Keras's ops and layers in a `tf.function`: unknown dimensions against static ones.

Run it as `tfpatch run -- python benchmarks/keras_unknown_dimensions.py [SECONDS_EACH]`.
It measures the CPU time of the process, which other work on the machine disturbs less than it does
the clock.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import tensorflow as tf
import turns
from keras import layers, ops, random

IMAGES, SEQUENCES, MATRIX = (8, 128, 160, 3), (32, 50, 128), (512, 1024)


def training(layer: Any, shape: tuple[int, ...]) -> tuple[Callable[[Any], Any], tuple[int, ...]]:
    layer.build((*[None] * (len(shape) - 1), shape[-1]))
    return lambda x: layer(x, training=True), shape


def subjects() -> dict[str, tuple[Callable[[Any], Any], tuple[int, ...]]]:
    """Each with its input's shape. Only the last dimension stays static, except in a matrix."""
    over_time = layers.TimeDistributed
    seeds = random.SeedGenerator(1)  # With an int, the static graph would fold into constants.
    return {
        "TimeDistributed(Dense)": training(over_time(layers.Dense(128)), SEQUENCES),
        "TimeDistributed(Dropout)": training(over_time(layers.Dropout(0.5)), SEQUENCES),
        "TimeDistributed(BatchNormalization)": training(
            over_time(layers.BatchNormalization()), SEQUENCES
        ),
        "TimeDistributed(LSTM)": training(over_time(layers.LSTM(32)), (16, 16, 12, 16)),
        "ConvLSTM1D": training(layers.ConvLSTM1D(8, 3), (4, 8, 256, 8)),
        "CenterCrop": training(layers.CenterCrop(96, 96), IMAGES),
        "RandomCrop": training(layers.RandomCrop(96, 96), IMAGES),
        "CutMix": training(layers.CutMix(), IMAGES),
        "RandomErasing": training(layers.RandomErasing(), IMAGES),
        "RandomPerspective": training(layers.RandomPerspective(), IMAGES),
        "elastic_transform": (
            lambda x: ops.image.elastic_transform(x, 2.0, 1.0, seed=seeds),
            (4, 64, 80, 3),
        ),
        "adaptive_average_pool": (lambda x: ops.adaptive_average_pool(x, 7), (8, 30, 40, 64)),
        "adaptive_max_pool": (lambda x: ops.adaptive_max_pool(x, 7), (8, 30, 40, 64)),
        "crop_images": (lambda x: ops.image.crop_images(x, 8, 8, 8, 8), IMAGES),
        "extract_patches": (lambda x: ops.image.extract_patches(x, 4), IMAGES),
        "unfold": (lambda x: ops.unfold(x, 3), (8, 3, 64, 80)),
        "array_split": (lambda x: ops.array_split(x, 5, axis=1), MATRIX),
        "glu": (ops.glu, MATRIX),
        "psnr": (lambda x: ops.psnr(x, x * x, 1.0), IMAGES),
        "dot_product_attention": (lambda x: ops.dot_product_attention(x, x, x), (4, 128, 8, 32)),
        "gcd": (lambda x: ops.gcd(ops.cast(99 * x, "int32"), 60), (128, 256)),
        "lstsq": (lambda x: ops.lstsq(x, x[:, 0]), (256, 64)),
        "associative_scan of two arrays": (
            lambda x: ops.associative_scan(lambda a, b: (a[0] + b[0], a[1] + b[1]), (x, -x)),
            (256, 512),
        ),
    }


def timer(function: Callable[[Any], Any], x: Any, shape: Any) -> Callable[[], float]:
    traced = tf.function(function, [tf.TensorSpec(shape)], autograph=False).get_concrete_function()

    def seconds() -> float:
        start = time.process_time()
        traced(x)
        return time.process_time() - start

    seconds()
    return seconds


def main(duration: float) -> None:
    turns.heading("static", "unknown / static")
    for name, (function, shape) in subjects().items():
        x = tf.random.stateless_uniform(shape, (0, 0))
        dims = [None] * (len(shape) - 1) + [shape[-1] if len(shape) > 2 else None]
        turns.report(name, *(timer(function, x, d) for d in (shape, shape, dims)), duration)


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 3)
