"""Measures `stateless_call` through compiled `call`s and `tf.function` helpers, against stock.

Run it as `python benchmarks/stateless.py`. A patched and two stock processes take turns, and
report CPU time. It exits with 1 if a limit is missed. Memory is read from Linux's /proc.
"""

import gc
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from turns import ARMS, ask, servers

KINDS = ("compiled call", "helper")
VALUES = ("own variables", "tensors")
FEW, MANY = 10, 100
TURNS, CALLS = 15, 1000
GROWTH_LIMIT = 1.5 * MANY / FEW  # A quadratic cost would grow 100 times.
STOCK_LIMIT = 1.5
BYTES_LIMIT = 1000  # For each call. A trace has over 100,000.


def workload(kind: str, values: str, depth: int) -> Callable[[], None]:
    """A `stateless_call` of a model that has had one real call."""
    import keras
    import tensorflow as tf

    class Block(keras.layers.Layer):
        def __init__(self) -> None:
            super().__init__()
            self.dense = dense = keras.layers.Dense(8, kernel_initializer="orthogonal")
            dense.build((None, 8))
            self.helper = tf.function(lambda x: dense(x))

        def call(self, x: Any) -> Any:
            return self.helper(x)

    class CompiledBlock(Block):
        @tf.function
        def call(self, x: Any) -> Any:
            return self.dense(x)

    class Net(keras.Model):
        def __init__(self) -> None:
            super().__init__()
            self.blocks = [(Block if kind == "helper" else CompiledBlock)() for _ in range(depth)]

        def call(self, x: Any) -> Any:
            for block in self.blocks:
                x = block(x)
            return x

    model, x = Net(), tf.ones((4, 8))
    expected, weights = model(x).numpy(), model.trainable_variables
    if values == "tensors":  # Equal to the variables, or stock would be wrong.
        weights = [tf.identity(weight) for weight in weights]

    def call() -> None:
        output, _ = model.stateless_call(weights, [], x)
        if abs(output.numpy() - expected).max() > 1e-4:
            raise AssertionError("stateless_call differs from the real call")

    return call


def seconds(call: Callable[[], None], times: int) -> float:
    gc.disable()  # A full collection costs more than the calls, and lands anywhere.
    start = time.process_time()
    for _ in range(times):
        call()
    elapsed = time.process_time() - start
    gc.enable()
    return elapsed / times


def bytes_per_call(call: Callable[[], None]) -> float:
    def resident(calls: int) -> int:
        for _ in range(calls):
            call()
        gc.collect()
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    before = resident(100)
    return (resident(CALLS) - before) / CALLS


def serve() -> None:
    calls: dict[tuple[str, str, int], Callable[[], None]] = {}
    for line in sys.stdin:
        task, kind, values, depth = json.loads(line)
        if task == "memory":
            print(bytes_per_call(workload(kind, values, depth)), flush=True)
            continue
        if task == "first":
            calls[kind, values, depth] = workload(kind, values, depth)
        times = 1 if task == "first" else MANY // depth
        print(seconds(calls[kind, values, depth], times), flush=True)


def compare(arms: dict[str, Any], kind: str, values: str) -> bool:
    """Prints one case, and returns whether it is within the limits."""
    keys = [(arm, depth) for depth in (FEW, MANY) for arm in ARMS]
    for server in arms.values():  # What is done once in a process is no part of a first call.
        ask(server, "first", kind, values, 1)
    first = {(arm, depth): ask(arms[arm], "first", kind, values, depth) for arm, depth in keys}
    turns = [
        {(arm, depth): ask(arms[arm], "later", kind, values, depth) for arm, depth in order}
        for order in (keys[:: -1 if turn % 2 else 1] for turn in range(TURNS))
    ]
    print(f"{kind}, {values}")
    within = True
    for name, rounds in (("first call", [first]), ("later calls", turns)):
        stock = statistics.median(r["stock", MANY] for r in rounds)
        ratio = statistics.median(r["patched", MANY] / r["stock", MANY] for r in rounds)
        noise = statistics.median(r["again", MANY] / r["stock", MANY] for r in rounds)
        growth = statistics.median(r["patched", MANY] / r["patched", FEW] for r in rounds)
        print(f"  {name:14}{1000 * stock:11.1f}{ratio:17.2f}{noise:7.2f}{growth:19.1f}")
        within &= growth <= GROWTH_LIMIT and (rounds is not turns or ratio <= STOCK_LIMIT)
    kept = {arm: ask(server, "memory", kind, values, 1) for arm, server in arms.items()}
    print(f"  bytes kept by each of {CALLS:,} calls: {kept['patched']:.0f}", end="")
    print(f" (stock: {kept['stock']:.0f})", flush=True)
    return within and kept["patched"] <= BYTES_LIMIT


def main() -> int:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    with servers(__file__) as arms:
        print(f"{f'{MANY} layers':16}  stock, ms  patched / stock  noise  against {FEW} layers")
        results = [compare(arms, kind, values) for kind in KINDS for values in VALUES]
    print("All within the limits." if all(results) else "A limit is missed.")
    return int(not all(results))


if __name__ == "__main__":
    serve() if "--serve" in sys.argv else sys.exit(main())
