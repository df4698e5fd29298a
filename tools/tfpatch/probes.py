"""A short reproduction of each bug. `tfpatch check` runs this file in a process of its own."""

import importlib.util
import json
import math
import sys
import warnings
from collections.abc import Callable
from typing import Any

import tensorflow as tf

LOSSES = [3.0, 3.0]


def _number(value: Any) -> str:
    return f"{float(value):.5g}"


def _draw(initializer: Any, signature: Any = None) -> str:
    @tf.function(jit_compile=True, input_signature=signature, autograph=False)
    def call(ids: Any) -> Any:
        return initializer((tf.shape(ids)[0], 128))

    values = call(tf.zeros([32, 50], tf.int32)).numpy()
    fills_bound = 0.95 < abs(values).max() / math.sqrt(6 / 160) < 1.000001
    return "x".join(map(str, values.shape)) if fills_bound else "wrong scale"


def _any_batch(initializer: Any) -> str:
    return _draw(initializer, [tf.TensorSpec([None, 50], tf.int32)])


def _follows_weights() -> str:
    class Net(tf.keras.Model):
        def __init__(self) -> None:
            super().__init__()
            self.dense = tf.keras.layers.Dense(1, use_bias=False)

        @tf.function(jit_compile=True, autograph=False)
        def call(self, x: Any) -> Any:
            return self.dense(x)

    net, x = Net(), tf.ones([1, 1])
    net(x)
    net.set_weights([tf.fill([1, 1], 7.0).numpy()])
    return "follows" if net(x)[0, 0] == 7.0 else "ignores"


def _total(replicas: int, loss: Callable[[], Any]) -> str:
    strategy = tf.distribute.MirroredStrategy([f"CPU:{i}" for i in range(replicas)])
    step = tf.function(lambda: strategy.reduce("SUM", strategy.run(loss), None), autograph=False)
    return _number(step())


def _average() -> Any:
    return tf.nn.compute_average_loss(LOSSES)


def _stale_trace() -> str:
    loss = tf.function(_average, jit_compile=True)
    _total(2, lambda: loss())
    return _total(4, lambda: loss())


def _concrete_function() -> str:
    loss = tf.function(_average).get_concrete_function()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        total = _total(2, lambda: loss())
    warned = any(w.category.__name__ == "ReplicaCountWarning" for w in caught)
    return "warns" if warned else f"{total}, silently"


def _half(count: int, value: float, dtype: Any, **kwargs: int) -> str:
    losses = tf.cast(tf.fill([count], value), dtype)
    return f"{float(tf.nn.compute_average_loss(losses, **kwargs)):.3g}"


def _unknown_rank() -> str:
    def loss(x: Any) -> Any:
        return tf.nn.compute_average_loss(x, sample_weight=[1.0, 2.0])

    signature = [tf.TensorSpec(None)]
    return _number(tf.function(loss, signature, jit_compile=True, autograph=False)(LOSSES))


def _glorot(keras: Any = None) -> Any:
    return (keras or tf.keras).initializers.GlorotUniform(seed=1)


def _keras_2() -> Any:
    found = importlib.util.find_spec("tf_keras")  # A clone's folder has no origin.
    return importlib.import_module("tf_keras") if found and found.origin else tf.keras


# By the names that series.toml gives them.
PROBES: dict[str, Callable[[], str]] = {
    "fixed_batch": lambda: _draw(_glorot()),
    "any_batch": lambda: _any_batch(_glorot()),
    "any_batch_v1": lambda: _any_batch(tf.compat.v1.glorot_uniform_initializer()),
    "any_batch_keras_2": lambda: _any_batch(_glorot(_keras_2())),
    "follows_weights": _follows_weights,
    "stale_trace": _stale_trace,
    "concrete_function": _concrete_function,
    "py_function": lambda: _total(2, lambda: tf.py_function(_average, [], tf.float32)),
    "float16_sum": lambda: _half(4096, 30.0, tf.float16),
    "float16_batch": lambda: _half(7, 1000.0, tf.float16, global_batch_size=70000),
    "bfloat16_count": lambda: _half(257, 3.0, tf.bfloat16),
    "unknown_rank": _unknown_rank,
}


def _outcome(probe: Callable[[], str]) -> str:
    try:
        return probe()
    except Exception as error:  # noqa: BLE001 - the exception is the result.
        return type(error).__name__


if __name__ == "__main__":
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 4
    )
    print(json.dumps([_outcome(PROBES[name]) for name in sys.argv[1:]]))
