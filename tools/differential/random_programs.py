"""Draws that keep stock's streams unless `KERAS_INVARIANT_RANDOM` is set."""

import keras
import numpy as np

_IMAGES = np.random.RandomState(0).rand(3, 7, 7, 1).astype("float32")


def shuffled_rows():
    return keras.random.shuffle(_IMAGES, seed=1)


def elastic_transform():
    return keras.ops.image.elastic_transform(_IMAGES, 2.0, 1.0, seed=1)
