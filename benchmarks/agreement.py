"""Measures what two workers spend in an epoch on checking that they agree.

Run it as `tfpatch run --workers 2 -- python benchmarks/agreement.py`. The checks cost less than
one epoch differs from the next, so each is timed where it runs, in CPU time, and set against its
epoch. The models are those of fit.py, and the figures those of the first worker.
"""

import argparse
import runpy
import statistics
import time
from pathlib import Path
from typing import Any
from unittest import mock

FIT = runpy.run_path(str(Path(__file__).with_name("fit.py")))


def note_seconds(batches: Any) -> float:
    """The CPU time that noting adds to a batch. It runs in the pipeline's own thread."""
    from keras.src.backend.tensorflow.workers.batches import _Watch

    def seconds(dataset: Any) -> float:
        start = time.process_time()
        next(iter(dataset.skip(1000)))
        return (time.process_time() - start) / 1000

    endless = batches.repeat()
    noted = _Watch(None).tap(endless, None)
    return statistics.median(seconds(noted) - seconds(endless) for _ in range(3))


def measure(case: str, steps: int, strategy: Any) -> tuple[float, float, float, int]:
    """CPU seconds of an epoch, its checks and its notes, and the checks' collectives."""
    import keras
    import tensorflow as tf
    from keras.src.backend.tensorflow.workers import batches, group, stops, weights

    keras.utils.set_random_seed(0)
    with strategy.scope():
        model, x, y, size = FIT["workload"](keras, case)
    data = tf.data.Dataset.from_tensor_slices((x, y)).batch(size).cache()
    spent: list[float] = []
    marks: list[tuple[float, float, int]] = []

    def timed(owner: Any, name: str) -> Any:
        check = getattr(owner, name)

        def wrapper(*args: Any) -> Any:
            start = time.process_time()
            result = check(*args)
            spent.append(time.process_time() - start)
            return result

        return mock.patch.object(owner, name, wrapper)

    def mark(*_: Any) -> None:
        marks.append((time.process_time(), sum(spent), sums.call_count))

    counted: dict[str, Any] = {"autospec": True, "side_effect": group.WorkerGroup._sum}
    with (
        timed(weights, "_compare"),
        timed(stops.CommonStop, "end_step"),
        timed(stops.CommonStop, "end_epoch"),
        timed(batches._Watch, "count"),
        timed(batches._Watch, "compare"),
        mock.patch.object(group.WorkerGroup, "_sum", **counted) as sums,
    ):
        clock = keras.callbacks.LambdaCallback(on_epoch_begin=mark)
        epoch = data.repeat().take(steps)
        model.fit(epoch, epochs=3, shuffle=False, verbose=0, callbacks=[clock])
    # The first epoch traces, and the last is followed by a check of its own.
    whole, checks, collectives = (b - a for a, b in zip(marks[1], marks[2], strict=True))
    return whole, checks, steps * note_seconds(data), int(collectives)


def main() -> None:
    import tensorflow as tf

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100, help="in an epoch")
    steps = parser.parse_args().steps
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    results = {case: measure(case, steps, strategy) for case in FIT["CASES"]}
    strategy.reduce("SUM", strategy.run(lambda: tf.constant(1.0)), axis=None)  # None leaves early.
    if strategy.cluster_resolver.task_id:
        return
    print("| Model | Epoch, ms | Checks, ms | Notes, ms | Share | Collectives |")
    print("|---|---|---|---|---|---|")
    for case, (whole, checks, notes, count) in results.items():
        times = " | ".join(f"{1e3 * seconds:.0f}" for seconds in (whole, checks, notes))
        print(f"| {case} | {times} | {(checks + notes) / whole:.2%} | {count} |")


if __name__ == "__main__":
    main()
