"""Measures the CPU time from the start of a resumed `fit` to the end of its first step.

Run it as `tfpatch run -- python benchmarks/resume.py`.
"""

import contextlib
import functools
import tempfile
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import turns

SECONDS = 5  # For each input.
STEPS = 12
X = np.ones((4 * STEPS, 4), "float32")


class Loader(keras.utils.PyDataset):
    num_batches = STEPS

    def __getitem__(self, index: int) -> Any:
        return X[:4], X[:4]


def shuffled() -> Any:
    return tf.data.Dataset.from_tensor_slices((X, X)).shuffle(len(X), seed=1)


def generated() -> Any:
    spec = tf.TensorSpec([4, 4])
    batches = [(X[:4], X[:4])] * STEPS
    return tf.data.Dataset.from_generator(lambda: batches, output_signature=(spec, spec))


INPUTS: dict[str, Callable[[], dict[str, Any]]] = {
    "a seeded shuffle": lambda: {"x": shuffled().batch(4)},
    "the same under repeat": lambda: {"x": shuffled().repeat().batch(5), "steps_per_epoch": STEPS},
    "from_generator": lambda: {"x": generated()},
    "a PyDataset": lambda: {"x": Loader()},
}


class Interrupt(keras.callbacks.Callback):
    """Raises after the first step that follows that many epochs."""

    def __init__(self, epochs: int) -> None:
        super().__init__()
        self.epochs = epochs

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.due = epoch == self.epochs

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self.due:
            raise InterruptedError


def seconds(model: Any, name: str, folder: str, epochs: int) -> float:
    used = [Interrupt(epochs), keras.callbacks.BackupAndRestore(f"{folder}/{epochs}")]
    options = INPUTS[name]()
    model._initial_epoch = None  # As in a new process.
    start = time.process_time()
    with contextlib.suppress(InterruptedError):
        model.fit(**options, epochs=1000, callbacks=used, shuffle=False, verbose=0)
    return time.process_time() - start


def main() -> None:
    # One model serves all rounds, so that no tracing hides the difference.
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(4)])
    model.compile("sgd", "mse")
    turns.heading("10", "100 / 10 epochs")
    for name in INPUTS:
        with tempfile.TemporaryDirectory() as folder:
            few, many = (functools.partial(seconds, model, name, folder, n) for n in (10, 100))
            few(), many()  # These train, and leave the backups.
            turns.report(name, few, few, many, SECONDS)


if __name__ == "__main__":
    main()
