"""Trains a small U-Net with and without XLA, on generated pictures of discs.

tfpatch run -- python examples/xla_segmentation.py [EPOCHS]

The model turns, zooms and shrinks its input, and its decoder upsamples bicubically. Stock
TensorFlow can compile none of that. XLA draws other random angles, so the curves are only alike.
"""

import sys
import time
from typing import Any

import keras
import numpy as np
from keras import layers, ops

SIZE = 64


def discs(count: int, seed: int) -> Any:
    """Noisy pictures of a reddish disc, with its mask as a fourth channel."""
    random = np.random.default_rng(seed)
    y, x, radius = random.uniform([16, 16, 6], [48, 48, 16], (count, 3)).T[..., None, None]
    rows, columns = np.ogrid[:SIZE, :SIZE]
    mask = (np.hypot(rows - y, columns - x) < radius)[..., None]
    pictures = mask * [0.6, 0.1, -0.3] + random.normal(0, 1, (count, SIZE, SIZE, 3))
    return np.concatenate([pictures, mask], -1).astype("float32")


class Segmenter(keras.Model):
    """Augments a picture together with its mask, and learns the one from the other."""

    def __init__(self) -> None:
        super().__init__()
        self.augment = keras.Sequential([
            layers.RandomRotation(0.5),
            layers.RandomZoom(0.2),
            layers.Resizing(32, 32, antialias=True),
        ])  # fmt: skip
        x = inputs = keras.Input((32, 32, 3))
        skips = []
        for filters in 8, 16:
            skips.append(layers.Conv2D(filters, 3, padding="same", activation="relu")(x))
            x = layers.AveragePooling2D(2)(skips[-1])
        for skip in reversed(skips):
            x = layers.Concatenate()([layers.UpSampling2D(interpolation="bicubic")(x), skip])
            x = layers.Conv2D(skip.shape[-1], 3, padding="same", activation="relu")(x)
        self.unet = keras.Model(inputs, layers.Conv2D(1, 1)(x))

    def call(self, both: Any, training: bool = False) -> Any:
        both = self.augment(both, training=training)
        logits = self.unet(both[..., :3])
        self.add_loss(ops.mean(ops.binary_crossentropy(both[..., 3:], logits, from_logits=True)))
        return logits


def train(xla: bool, epochs: int) -> None:
    keras.utils.set_random_seed(0)
    model, data = Segmenter(), discs(256, 0)
    model(data[:1])
    model.compile(keras.optimizers.Adam(5e-3), jit_compile=xla)
    losses, seconds = [], []
    for _ in range(epochs):
        start = time.process_time()
        losses += model.fit(data, batch_size=16, verbose=0).history["loss"]
        seconds.append(time.process_time() - start)
    held_out = model.evaluate(discs(64, 1), batch_size=16, verbose=0)
    print(f"jit_compile={model.jit_compile}: losses", *(f"{loss:.3f}" for loss in losses))
    print(f"  held out {held_out:.3f}; CPU seconds: first epoch {seconds[0]:.1f},", end=" ")
    print(f"fastest {min(seconds):.2f}")


if __name__ == "__main__":
    for xla in False, True:
        train(xla, int(sys.argv[1]) if sys.argv[1:] else 5)
