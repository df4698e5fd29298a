"""Times the arithmetic that the patches for values pass through, on stock and patched code.

Run it as `python benchmarks/values.py`. It measures the CPU time of each process.
"""

import functools
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import turns

SECONDS = 5  # For each row.
ROWS = (
    "eager, 2,000 scalar ops",
    "tracing, 100 ops with constants",
    "kept epsilon, 1M values",
    "kept epsilon under XLA, 1M values",
    "root gradients under XLA, 1M values",
)


def serve() -> None:
    import tensorflow as tf

    def arithmetic(x: Any, rounds: int) -> Any:
        for _ in range(rounds):
            x = ((x + 0.5) * 0.25 - 0.125) / 3.0
        return x

    def cross_entropy(p: Any) -> Any:
        return tf.reduce_sum(tf.math.log(1.0 - p + 1e-8))

    def root_gradients(x: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.square(tf.sqrt(x) + tf.math.rsqrt(x))
        return tape.gradient(y, x)

    one, many = tf.constant(1.0), tf.linspace(0.1, 0.9, 2**20)
    function = functools.partial(tf.function, autograph=False)
    work: list[Callable[[], object]] = [
        lambda: arithmetic(one, 500),
        lambda: function(lambda x: arithmetic(x, 25)).get_concrete_function(one),
        functools.partial(function(cross_entropy), many),
        functools.partial(function(cross_entropy, jit_compile=True), many),
        functools.partial(function(root_gradients, jit_compile=True), many),
    ]
    for job in work:
        job()
    for line in sys.stdin:
        job = work[json.loads(line)[0]]
        start = time.process_time()
        job()
        print(time.process_time() - start, flush=True)


def main() -> None:
    turns.heading("stock", "patched / stock")
    with turns.servers(__file__) as servers:
        for server in servers.values():
            turns.ask(server, 0)
        for index, name in enumerate(ROWS):
            timers = [functools.partial(turns.ask, s, index) for s in servers.values()]
            turns.report(name, *timers, SECONDS)


if __name__ == "__main__":
    serve() if "--serve" in sys.argv else main()
