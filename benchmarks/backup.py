"""Measures the CPU time of saves and backups, and how long a save waits for the disk.

Run it as `python benchmarks/backup.py [SECONDS]`. It writes to the folder for temporary files.
"""

import functools
import json
import os
import statistics
import sys
import tempfile
import time
from itertools import pairwise
from typing import Any
from unittest import mock

import turns

SECONDS = 40  # For each case.
# The width of the layers, and the file's name.
SAVES = {
    "save of 4M weights": (1024, "m.keras"),
    "save_weights of 4M weights": (1024, "m.weights.h5"),
    "backup of 4M weights": (1024, "backup"),
    "save of 300 weights": (8, "m.keras"),
    "save_weights of 300 weights": (8, "m.weights.h5"),
}
# The width of the layers, the steps in an epoch, and whether the best weights are kept.
CASES = {
    "500 small steps and a backup": (8, 500, False),
    "one step and a backup of 4M weights": (1024, 1, False),
    "the same with restore_best_weights": (1024, 1, True),
}


@functools.cache
def model_of(width: int) -> Any:
    import keras

    dense = [keras.layers.Dense(width) for _ in range(4)]
    model = keras.Sequential([keras.Input((width,)), keras.layers.Dropout(0.1), *dense])
    model.compile("adam", "mse")
    model.optimizer.build(model.trainable_weights)
    return model


def save_seconds(width: int, name: str, waiting: bool) -> float:
    """The CPU time of a save over an earlier one, or else the time that it spends in `fsync`."""
    import keras

    def back_up(folder: str) -> None:
        backup = keras.callbacks.BackupAndRestore(folder)
        backup.set_model(model)
        backup.on_epoch_end(0)

    model, waits, fsync = model_of(width), [0.0], os.fsync
    save = {"m.keras": model.save, "m.weights.h5": model.save_weights}.get(name, back_up)

    def timed(handle: int) -> None:
        start = time.perf_counter()
        fsync(handle)
        waits.append(time.perf_counter() - start)

    with tempfile.TemporaryDirectory() as folder:
        save(f"{folder}/{name}")
        with mock.patch.object(os, "fsync", timed):
            start = time.process_time()
            save(f"{folder}/{name}")
            return sum(waits) if waiting else time.process_time() - start


def epoch_seconds(width: int, steps: int, best: bool) -> float:
    import keras
    import numpy as np

    model = model_of(width)
    stop = keras.callbacks.EarlyStopping("loss", patience=9, restore_best_weights=True)
    x = np.ones((steps, width), "float32")
    times: list[float] = []
    clock = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: times.append(time.process_time())
    )
    with tempfile.TemporaryDirectory() as folder:
        backup = keras.callbacks.BackupAndRestore(f"{folder}/backup")
        model.fit(x, x, 1, epochs=5, verbose=0, callbacks=[clock, *[stop] * best, backup])
    return statistics.median(end - start for start, end in pairwise(times))


def serve() -> None:
    for line in sys.stdin:
        kind, *case = json.loads(line)
        print((save_seconds(*case) if kind == "save" else epoch_seconds(*case)), flush=True)


def main(seconds: float = SECONDS) -> None:
    turns.heading("stock", "patched / stock")
    with turns.servers(__file__) as arms:

        def report(name: str, *request: object) -> None:
            stock, again, ours = (functools.partial(turns.ask, s, *request) for s in arms.values())
            turns.report(name, stock, again, ours, seconds)

        for name, save in SAVES.items():
            report(name, "save", *save, False)
            waits = [turns.ask(arms["patched"], "save", *save, True) for _ in range(5)]
            print(f"  and waits for the disk, ms{1000 * statistics.median(waits):38.1f}")
        for name, case in CASES.items():
            report(name, "epoch", *case)


if __name__ == "__main__":
    serve() if "--serve" in sys.argv else main(*map(float, sys.argv[1:]))
