"""The CPU time of `KERAS_INVARIANT_RANDOM=1`: against stock's samplers.

Run it as `tfpatch run -- python benchmarks/invariant_random.py`. It flips the switch inside one
process, so that each ratio comes from alternating calls. Off, one device runs stock's code, and a
replica draws its own rows and no more. So a ratio that stays level over the number of replicas
shows that a replica's cost does not grow; the times themselves grow as the caches overflow.
"""

import time
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
import turns
from keras.src.backend.tensorflow.invariant import switch

SHAPE = (1024, 1024)
REPLICAS = (2, 4, 8)
SECONDS = 8  # For each ratio.
SWITCH = (False, False, True)

Timer = Callable[[], float]


class Normal(keras.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.seed = keras.random.SeedGenerator(1)

    def call(self, x: Any, training: bool = False) -> Any:
        return keras.random.normal(keras.ops.shape(x), seed=self.seed)


LAYERS = {"Dropout": lambda: keras.layers.Dropout(0.3, seed=1), "normal": Normal}


def timer(fn: Callable[[], Any], invariant: bool, shares: int = 1) -> Timer:
    def seconds() -> float:
        switch.ENABLED = invariant
        start = time.process_time()
        fn()
        return (time.process_time() - start) / shares

    seconds()  # Traces and compiles.
    return seconds


def on_one_device(name: str, mode: str, invariant: bool) -> Timer:
    layer, x = LAYERS[name](), tf.ones(SHAPE)

    def call(x: Any) -> Any:
        return layer(x, training=True)

    run = call if mode == "eager" else tf.function(call, jit_compile=mode == "XLA", autograph=False)
    return timer(lambda: run(x), invariant)


def per_replica(name: str, strategy: Any, invariant: bool) -> Timer:
    """Each replica has as many rows, of an odd length, so that it has to slice its draw."""
    with strategy.scope():
        layer = LAYERS[name]()
    x = strategy.experimental_distribute_values_from_function(
        lambda _: tf.ones([size - 1 for size in SHAPE])
    )
    run = tf.function(lambda x: strategy.run(layer, (x,), {"training": True}), autograph=False)
    return timer(lambda: run(x), invariant, strategy.num_replicas_in_sync)


def main() -> None:
    cpu = tf.config.list_physical_devices("CPU")[0]
    devices = [tf.config.LogicalDeviceConfiguration()] * max(REPLICAS)
    tf.config.set_logical_device_configuration(cpu, devices)

    turns.heading("off", "on / off")
    for name in LAYERS:
        for mode in ("eager", "graph", "XLA"):
            timers = [on_one_device(name, mode, on) for on in SWITCH]
            turns.report(f"{name}, {mode}", *timers, SECONDS)

    strategies = [tf.distribute.MirroredStrategy([f"CPU:{i}" for i in range(n)]) for n in REPLICAS]
    for name in LAYERS:
        for replicas, strategy in zip(REPLICAS, strategies, strict=True):
            timers = [per_replica(name, strategy, on) for on in SWITCH]
            turns.report(f"{name}, one of {replicas}", *timers, SECONDS)


if __name__ == "__main__":
    main()
