"""Times a step of `fit` on two replicas and two workers: patched, stock and tf-keras.

Run it as `python benchmarks/fit.py`. The arms take turns, and a ratio is the median over
those rounds. Stock Keras 3 raises on workers. A second stock arm shows the noise.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from typing import Any, NamedTuple

from tfpatch import workers

CASES = ("dense", "masked")
STEPS = 4  # In one turn.


class Arm(NamedTuple):
    library: str
    stock: bool
    processes: int


ARMS = {
    "replicas, patched": Arm("keras", False, 1),
    "replicas, stock": Arm("keras", True, 1),
    "replicas, stock again": Arm("keras", True, 1),
    "replicas, tf-keras": Arm("tf_keras", True, 1),
    "workers, patched": Arm("keras", False, 2),
    "workers, tf-keras": Arm("tf_keras", True, 2),
}
RATIOS = (
    ("replicas, patched", "replicas, stock"),
    ("replicas, stock again", "replicas, stock"),
    ("replicas, patched", "replicas, tf-keras"),
    ("workers, patched", "workers, tf-keras"),
)


def workload(keras: Any, case: str) -> tuple[Any, Any, Any, int]:
    """A compiled model, its inputs and targets, and the global batch size."""
    import numpy as np

    layers, rng = keras.layers, np.random.RandomState(0)
    if case == "dense":
        size = 256
        x = rng.randn(STEPS * size, 256).astype("float32")
        y = rng.randint(0, 10, len(x))
        front = [keras.Input((256,)), layers.Dense(512, "relu"), layers.Dense(512, "relu")]
    else:
        size = 64
        x, y = rng.randint(0, 10, (2, STEPS * size, 32))
        embed = layers.Embedding(10, 128, mask_zero=True)
        front = [keras.Input((32,), dtype="int32"), embed, layers.Dense(512, "relu")]
    model = keras.Sequential([*front, layers.Dense(10, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model, x, y, size


def serve(library: str) -> None:
    """For each line on stdin, takes a turn of that case, and prints a step's wall and CPU time."""
    import importlib

    import tensorflow as tf

    if len(json.loads(os.environ["TF_CONFIG"])["cluster"]["worker"]) > 1:
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
    else:
        del os.environ["TF_CONFIG"]
        cpu = tf.config.list_physical_devices("CPU")[0]
        halves = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(cpu, halves)
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    keras = importlib.import_module(library)
    ends: list[tuple[float, float]] = []

    def end_of_step(batch: int, logs: Any) -> None:
        ends.append((time.perf_counter(), time.process_time()))
        if len(ends) > STEPS:  # The first step after a wait finds cold caches.
            seconds = [(b - a) / STEPS for a, b in zip(ends[0], ends[-1], strict=True)]
            ends.clear()
            print(json.dumps(seconds), flush=True)
            model.stop_training = input() != case

    # One `fit` for each case, held between the turns.
    input()
    for case in CASES:
        with strategy.scope():
            model, x, y, size = workload(keras, case)
        batches = tf.data.Dataset.from_tensor_slices((x, y)).batch(size).cache().repeat()
        clock = keras.callbacks.LambdaCallback(on_batch_end=end_of_step)
        model.fit(batches, steps_per_epoch=10**6, shuffle=False, verbose=0, callbacks=[clock])


def start(arm: Arm, stack: contextlib.ExitStack, **options: Any) -> workers.Workers:
    run = [sys.executable, "-m", "tfpatch", "run", *(["--stock"] if arm.stock else []), "--"]
    command = [*run, sys.executable, __file__, "--serve", arm.library]
    env = dict(os.environ, TF_CPP_MIN_LOG_LEVEL="3", CUDA_VISIBLE_DEVICES="")
    group = workers.Workers(command, arm.processes, env, stdin=subprocess.PIPE, **options)
    return stack.enter_context(group)


def turn(group: workers.Workers, case: str) -> tuple[float, float]:
    """The wall seconds of a step, and the CPU seconds of all its processes."""
    for process in group.processes:
        assert process.stdin
        with contextlib.suppress(BrokenPipeError):  # Its output says why.
            process.stdin.write(f"{case}\n".encode())
    answers = []
    with contextlib.suppress(workers.Failed):
        for line in group.lines():
            if line.stream == "stderr":
                workers.show(line)
                continue
            answers.append(json.loads(line.text))
            if len(answers) == len(group.processes):
                walls, cpus = zip(*answers, strict=True)
                return max(walls), sum(cpus)
    sys.exit("A process ended early. Its error is above.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="for the rounds of each model")
    parser.add_argument("--open-ports", action="store_true", help="as for `tfpatch run`")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        serve(args.serve)
        return

    rounds: dict[str, list[dict[str, tuple[float, float]]]] = {case: [] for case in CASES}
    with contextlib.ExitStack() as stack:
        arms = [(name, start(arm, stack, open_ports=args.open_ports)) for name, arm in ARMS.items()]
        for case in CASES:
            for _, group in arms:
                turn(group, case)  # This one traces.
            deadline = time.monotonic() + args.seconds
            while time.monotonic() < deadline:
                arms.reverse()
                rounds[case].append({name: turn(group, case) for name, group in arms})

    print(f"Rounds: {[len(done) for done in rounds.values()]}\n")
    print("| Model | Arm | Against | ms | Against, ms | Ratio | Ratio of CPU time |")
    print("|---|---|---|---|---|---|---|")
    for case in CASES:
        for arm, other in RATIOS:
            pairs = [(times[arm], times[other]) for times in rounds[case]]
            ms = [1e3 * statistics.median(pair[side][0] for pair in pairs) for side in (0, 1)]
            wall, cpu = (statistics.median(a[i] / b[i] for a, b in pairs) for i in (0, 1))
            print(
                f"| {case} | {arm} | {other} | {ms[0]:.1f} | {ms[1]:.1f} | {wall:.3f} | {cpu:.3f} |"
            )


if __name__ == "__main__":
    main()
