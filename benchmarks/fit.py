"""Times a step of `fit` on two replicas and two workers: patched, stock and tf-keras.

Run it as `python benchmarks/fit.py`. The arms take turns, and a ratio is the median over
those rounds. Stock Keras 3 raises on workers. A second stock arm shows the noise.
"""

import argparse
import contextlib
import json
import os
import socket
import statistics
import subprocess
import sys
import time
from typing import Any, NamedTuple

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

    if "TF_CONFIG" in os.environ:
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
    else:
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


def start(arm: Arm, stack: contextlib.ExitStack) -> list[Any]:
    with contextlib.ExitStack() as ports:
        sockets = [ports.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        cluster = {"worker": [f"127.0.0.1:{sock.getsockname()[1]}" for sock in sockets]}
    run = [sys.executable, "-m", "tfpatch", "run", *(["--stock"] if arm.stock else []), "--"]
    processes = []
    for index in range(arm.processes):
        env = dict(os.environ, TF_CPP_MIN_LOG_LEVEL="3", no_proxy="127.0.0.1")
        env["CUDA_VISIBLE_DEVICES"] = ""
        if arm.processes > 1:
            task = {"type": "worker", "index": index}
            env["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": task})
        process = subprocess.Popen(
            [*run, sys.executable, __file__, "--serve", arm.library],
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        stack.callback(process.wait)
        stack.callback(process.kill)  # Workers catch SIGTERM.
        assert process.stdin
        stack.callback(process.stdin.close)
        processes.append(process)
    return processes


def turn(processes: list[Any], case: str) -> tuple[float, float]:
    """The wall seconds of a step, and the CPU seconds of all its processes."""
    for process in processes:
        print(case, file=process.stdin, flush=True)
    answers = [process.stdout.readline() for process in processes]
    if not all(answers):
        sys.exit("A process ended early. Its error is above.")
    walls, cpus = zip(*map(json.loads, answers), strict=True)
    return max(walls), sum(cpus)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="for the rounds of each model")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        serve(args.serve)
        return

    rounds: dict[str, list[dict[str, tuple[float, float]]]] = {case: [] for case in CASES}
    with contextlib.ExitStack() as stack:
        arms = [(name, start(arm, stack)) for name, arm in ARMS.items()]
        for case in CASES:
            for _, processes in arms:
                turn(processes, case)  # This one traces.
            deadline = time.monotonic() + args.seconds
            while time.monotonic() < deadline:
                arms.reverse()
                rounds[case].append({name: turn(processes, case) for name, processes in arms})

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
