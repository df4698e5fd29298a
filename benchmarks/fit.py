"""Times a step of `fit` on replicas and on two workers: patched, stock and tf-keras.

Run it as `python benchmarks/fit.py`. The arms take turns, and a ratio is the median over
those rounds. Stock Keras 3 raises on workers. A second stock arm shows the noise. Memory is
the peak of a process so far, and the models run from small to large.
"""

import argparse
import contextlib
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from typing import Any, NamedTuple

from tfpatch import workers

CASES = ("dense", "masked", "scalar", "segmentation")  # The last two losses give a scalar.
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


def dice(y: Any, y_pred: Any) -> Any:
    import tensorflow as tf

    return 1 - 2 * tf.reduce_sum(y * y_pred) / (tf.reduce_sum(y) + tf.reduce_sum(y_pred))


def mean_crossentropy(y: Any, y_pred: Any) -> Any:
    import tensorflow as tf

    return tf.reduce_mean(tf.keras.losses.sparse_categorical_crossentropy(y, y_pred))


def workload(keras: Any, case: str) -> tuple[Any, Any, Any, int]:
    """A compiled model, its inputs and targets, and the global batch size."""
    import numpy as np

    layers, rng = keras.layers, np.random.RandomState(0)
    if case == "segmentation":
        size, classes = 8, 21
        x = rng.randn(STEPS * size, 128, 128, 3).astype("float32")
        y = np.eye(classes, dtype="float32")[rng.randint(0, classes, x.shape[:3])]
        front = [layers.Conv2D(16, 3, padding="same", activation="relu") for _ in range(2)]
        last = layers.Dense(classes, "sigmoid")
        model = keras.Sequential([keras.Input(x.shape[1:]), *front, last])
        model.compile("adam", dice)
        return model, x, y, size
    if case != "masked":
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
    loss = mean_crossentropy if case == "scalar" else "sparse_categorical_crossentropy"
    model.compile("adam", loss, metrics=["sparse_categorical_accuracy"])
    return model, x, y, size


def serve(library: str, replicas: int, cases: list[str]) -> None:
    """For each line on stdin, takes a turn of that case, and prints its times and memory."""
    import importlib

    import tensorflow as tf

    if len(json.loads(os.environ["TF_CONFIG"])["cluster"]["worker"]) > 1:
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
    else:
        del os.environ["TF_CONFIG"]
        cpu = tf.config.list_physical_devices("CPU")[0]
        parts = [tf.config.LogicalDeviceConfiguration()] * replicas
        tf.config.set_logical_device_configuration(cpu, parts)
        strategy = tf.distribute.MirroredStrategy([f"CPU:{i}" for i in range(replicas)])
    keras = importlib.import_module(library)
    ends: list[tuple[float, float]] = []

    def end_of_step(batch: int, logs: Any) -> None:
        ends.append((time.perf_counter(), time.process_time()))
        if len(ends) > STEPS:  # The first step after a wait finds cold caches.
            seconds = [(b - a) / STEPS for a, b in zip(ends[0], ends[-1], strict=True)]
            ends.clear()
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(json.dumps([*seconds, peak]), flush=True)
            model.stop_training = input() != case

    # One `fit` for each case, held between the turns.
    input()
    for case in cases:
        with strategy.scope():
            model, x, y, size = workload(keras, case)
        batches = tf.data.Dataset.from_tensor_slices((x, y)).batch(size).cache().repeat()
        clock = keras.callbacks.LambdaCallback(on_batch_end=end_of_step)
        model.fit(batches, steps_per_epoch=10**6, shuffle=False, verbose=0, callbacks=[clock])


def start(arm: Arm, stack: contextlib.ExitStack, **options: Any) -> workers.Workers:
    run = [sys.executable, "-m", "tfpatch", "run", *(["--stock"] if arm.stock else []), "--"]
    command = [*run, sys.executable, __file__, *sys.argv[1:], "--serve", arm.library]
    env = dict(os.environ, TF_CPP_MIN_LOG_LEVEL="3", CUDA_VISIBLE_DEVICES="")
    group = workers.Workers(command, arm.processes, env, stdin=subprocess.PIPE, **options)
    return stack.enter_context(group)


def turn(group: workers.Workers, case: str) -> tuple[float, ...]:
    """The wall seconds of a step, the CPU seconds of all its processes, and the most MiB."""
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
                walls, cpus, peaks = zip(*answers, strict=True)
                return max(walls), sum(cpus), max(peaks)
    sys.exit("A process ended early. Its error is above.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="for the rounds of each model")
    parser.add_argument("--models", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--replicas", type=int, default=2, help="in one process")
    parser.add_argument("--keras-only", action="store_true", help="no tf-keras, and no workers")
    parser.add_argument("--open-ports", action="store_true", help="as for `tfpatch run`")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    args = parser.parse_args()
    cases = [case for case in CASES if case in args.models]
    if args.serve:
        serve(args.serve, args.replicas, cases)
        return

    ratios = RATIOS[:2] if args.keras_only else RATIOS
    names = sorted({name for pair in ratios for name in pair})
    rounds: dict[str, list[dict[str, tuple[float, ...]]]] = {case: [] for case in cases}
    with contextlib.ExitStack() as stack:
        arms = [(name, start(ARMS[name], stack, open_ports=args.open_ports)) for name in names]
        for case in cases:
            for _, group in arms:
                turn(group, case)  # This one traces.
            deadline = time.monotonic() + args.seconds
            while time.monotonic() < deadline:
                arms.reverse()
                rounds[case].append({name: turn(group, case) for name, group in arms})

    print(f"Rounds: {[len(done) for done in rounds.values()]}\n")
    print("| Model | Arm | Against | ms | Against, ms | Ratio | Ratio of CPU time | MiB |")
    print("|---|---|---|---|---|---|---|---|")
    for case in cases:
        for arm, other in ratios:
            pairs = [(times[arm], times[other]) for times in rounds[case]]
            ms = [1e3 * statistics.median(pair[side][0] for pair in pairs) for side in (0, 1)]
            wall, cpu = (statistics.median(a[i] / b[i] for a, b in pairs) for i in (0, 1))
            memory = " against ".join(f"{side[2]:.0f}" for side in pairs[-1])
            print(
                f"| {case} | {arm} | {other} | {ms[0]:.1f} | {ms[1]:.1f} | {wall:.3f} | {cpu:.3f} "
                f"| {memory} |"
            )


if __name__ == "__main__":
    main()
