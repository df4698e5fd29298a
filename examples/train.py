"""An ordinary training script, to try `tfpatch verify` on. It knows nothing of tfpatch."""

import argparse

import keras
import numpy as np
from keras import layers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--synchronized", action="store_true", help="the batch normalization")
sync = parser.parse_args().synchronized

images = np.random.rand(512, 16, 16, 3).astype("float32")
labels = images[:, :8].mean((1, 2)).argmax(1)

keras.mixed_precision.set_global_policy("mixed_float16")
model = keras.Sequential(
    [
        keras.Input((16, 16, 3)),
        layers.RandomFlip("horizontal"),
        layers.Conv2D(8, 3, strides=2, activation="relu"),
        layers.Flatten(),
        layers.Dense(32, use_bias=False),
        layers.BatchNormalization(synchronized=sync),
        layers.ReLU(),
        layers.Dropout(0.3),
        layers.Dense(3, activation="softmax", dtype="float32"),
    ]
)
model.compile(keras.optimizers.AdamW(), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(images, labels, batch_size=32, epochs=5)
