"""Trains a library's model on random data, to try `tfpatch verify` on. It downloads nothing.

python real_models.py bert | gpt2              (these need keras-hub)
python real_models.py MobileNetV2 [synchronized]   (or any other of keras.applications)
"""

import sys
from typing import Any

import keras
import numpy as np


def transformer(name: str) -> tuple[Any, Any, Any]:
    from keras_hub import models

    sizes = {"vocabulary_size": 100, "num_layers": 2, "num_heads": 2, "max_sequence_length": 16}
    sizes |= {"hidden_dim": 32, "intermediate_dim": 64}
    tokens = np.random.randint(1, 100, (64, 16))
    mask = np.arange(16) < np.random.randint(4, 17, (64, 1))
    x = {"token_ids": tokens * mask, "padding_mask": mask}
    if name == "gpt2":
        return models.GPT2CausalLM(models.GPT2Backbone(**sizes)), x, np.roll(tokens, -1, 1)
    model = models.BertTextClassifier(models.BertBackbone(**sizes), num_classes=3)
    return model, x | {"segment_ids": 0 * tokens}, tokens[:, 0] % 3


def application(name: str, synchronized: bool) -> tuple[Any, Any, Any]:
    model = getattr(keras.applications, name)(weights=None, input_shape=(32, 32, 3), classes=3)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.synchronized = synchronized
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model, np.random.rand(64, 32, 32, 3), np.random.randint(3, size=64)


if __name__ == "__main__":
    name, *more = sys.argv[1:]
    model, x, y = transformer(name) if name.islower() else application(name, bool(more))
    model.fit(x, y, batch_size=16)
