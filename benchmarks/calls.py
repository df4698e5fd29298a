"""Times `tf.function` and layer calls, training steps and Keras `fit`, patched against stock.

Run it as `python benchmarks/calls.py`. Processes of both kinds take turns on one
core. A second group of stock processes shows how much of a ratio is noise.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

GROUPS = {"stock": ["--stock"], "patched": [], "stock again": ["--stock"]}
PROCESSES = 4  # Per group, since memory layout alone moves a process by a percent or two.
# Case -> calls in one turn, and turns.
CASES = {
    "empty tf.function call": (200, 100),
    "100 empty calls in a strategy": (2, 100),
    "plain Keras layer call": (20, 100),
    "tf.function call of a layer": (100, 100),
    "training step": (50, 100),
    "training step, 2 replicas": (20, 100),
    "fit, 2 replicas, one epoch": (1, 15),
    "fit, 2 replicas, with tracing": (1, 5),
}


def workloads() -> tuple[list[Callable[[], Any]], Callable[[], int]]:
    """One function for each case, and one that counts the traces of a first `fit`."""
    import tensorflow as tf
    from tensorflow.python.framework import func_graph

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    mirrored = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    x, y = tf.ones([512, 32]), tf.ones([512, 1])

    def model(strategy: Any) -> Any:
        with strategy.scope():
            dense = tf.keras.layers.Dense
            net = tf.keras.Sequential([tf.keras.Input((32,)), dense(64, "relu"), dense(1)])
            net.compile("adam", "mse")
        return net

    def step(strategy: Any) -> Any:
        net = model(strategy)

        def replica_step() -> None:
            with tf.GradientTape() as tape:
                loss = tf.nn.compute_average_loss((net(x[:32]) - y[:32]) ** 2)
            weights = net.trainable_variables
            net.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))

        return tf.function(lambda: strategy.run(replica_step), autograph=False)

    def fit(net: Any) -> None:
        net.fit(x, y, verbose=0)

    def traces() -> int:
        count, code = 0, func_graph.func_graph_from_py_func.__code__

        def profile(frame: Any, event: str, _: object) -> None:
            nonlocal count
            count += event == "call" and frame.f_code is code

        threading.setprofile(profile)
        sys.setprofile(profile)
        fit(model(mirrored))
        sys.setprofile(None)
        threading.setprofile(None)
        return count

    empty, fitted = tf.function(lambda: None, autograph=False), model(mirrored)

    def in_scope() -> None:
        with mirrored.scope():
            for _ in range(100):
                empty()

    steps = [step(tf.distribute.get_strategy()), step(mirrored)]
    layer, row = tf.keras.layers.Dense(8), x[:1]
    compiled = tf.function(lambda inputs: layer(inputs), autograph=False)
    calls = [empty, in_scope, lambda: layer(row), lambda: compiled(row)]
    return [*calls, *steps, lambda: fit(fitted), lambda: fit(model(mirrored))], traces


def serve() -> None:
    functions, traces = workloads()
    cases = dict(zip(CASES, functions, strict=True))
    for function in functions:
        function()
    print(traces(), flush=True)
    for line in sys.stdin:
        function, (calls, _) = cases[line.strip()], CASES[line.strip()]
        start = time.perf_counter()
        for _ in range(calls):
            function()
        print((time.perf_counter() - start) / calls, flush=True)


def main() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    with contextlib.ExitStack() as stack:
        servers: list[tuple[str, Any]] = []
        for group in [*GROUPS] * PROCESSES:
            command = [sys.executable, "-m", "tfpatch", "run", *GROUPS[group], "--"]
            server = subprocess.Popen(
                [*command, sys.executable, __file__, "--serve"],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True,
            )  # fmt: skip
            servers.append((group, stack.enter_context(server)))
        traces = {group: int(server.stdout.readline()) for group, server in servers}
        print(f"Graphs traced by a first fit on 2 replicas: {traces}\n")
        print(f"{'':31}stock, ms  patched / stock  stock again / stock")
        for case, (_, turns) in CASES.items():
            rounds = []
            for turn in range(turns):
                seconds: dict[str, list[float]] = {group: [] for group in GROUPS}
                for group, server in servers[:: -1 if turn % 2 else 1]:
                    print(case, file=server.stdin, flush=True)
                    seconds[group].append(float(server.stdout.readline()))
                rounds.append([statistics.median(seconds[group]) for group in GROUPS])
            stock = 1000 * statistics.median(r[0] for r in rounds)
            patched, again = (statistics.median(r[i] / r[0] for r in rounds) for i in (1, 2))
            print(f"{case:31}{stock:9.3f}{patched:17.3f}{again:21.3f}", flush=True)


if __name__ == "__main__":
    serve() if "--serve" in sys.argv else main()
