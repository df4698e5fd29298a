"""Measures the CPU time of a step and of a backup in a `fit` with `BackupAndRestore`.

Run it as `tfpatch run -- python benchmarks/backup.py`, and again with `--stock`.
"""

import statistics
import tempfile
import time
from itertools import pairwise
from typing import Any

import keras
import numpy as np


def epoch_seconds(width: int, steps: int, *callbacks: Any) -> float:
    dense = [keras.layers.Dense(width) for _ in range(4)]
    model = keras.Sequential([keras.Input((width,)), keras.layers.Dropout(0.1), *dense])
    model.compile("adam", "mse")
    x = np.ones((steps, width), "float32")
    times: list[float] = []
    clock = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: times.append(time.process_time())
    )
    with tempfile.TemporaryDirectory() as folder:
        backup = keras.callbacks.BackupAndRestore(f"{folder}/backup")
        model.fit(x, x, 1, epochs=9, verbose=0, callbacks=[clock, *callbacks, backup])
    return statistics.median(end - start for start, end in pairwise(times))


def main() -> None:
    best = keras.callbacks.EarlyStopping("loss", patience=9, restore_best_weights=True)
    for name, seconds in {
        "500 small steps and a backup": epoch_seconds(8, 500),
        "one step and a backup of 4M weights": epoch_seconds(1024, 1),
        "the same with restore_best_weights": epoch_seconds(1024, 1, best),
    }.items():
        print(f"{name}: {1000 * seconds:.0f} ms")


if __name__ == "__main__":
    main()
