"""Measures the CPU time of a step and of a backup in a `fit` with `BackupAndRestore`.

Run it as `python benchmarks/backup.py`.
"""

import functools
import json
import statistics
import sys
import tempfile
import time
from itertools import pairwise

import turns

SECONDS = 40  # For each case.
# The width of the layers, the steps in an epoch, and whether the best weights are kept.
CASES = {
    "500 small steps and a backup": (8, 500, False),
    "one step and a backup of 4M weights": (1024, 1, False),
    "the same with restore_best_weights": (1024, 1, True),
}


def epoch_seconds(width: int, steps: int, best: bool) -> float:
    import keras
    import numpy as np

    stop = keras.callbacks.EarlyStopping("loss", patience=9, restore_best_weights=True)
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
        model.fit(x, x, 1, epochs=5, verbose=0, callbacks=[clock, *[stop] * best, backup])
    return statistics.median(end - start for start, end in pairwise(times))


def serve() -> None:
    for line in sys.stdin:
        print(epoch_seconds(*json.loads(line)), flush=True)


def main() -> None:
    turns.heading("stock", "patched / stock")
    with turns.servers(__file__) as arms:
        for name, case in CASES.items():
            stock, again, patched = (functools.partial(turns.ask, s, *case) for s in arms.values())
            turns.report(name, stock, again, patched, SECONDS)


if __name__ == "__main__":
    serve() if "--serve" in sys.argv else main()
