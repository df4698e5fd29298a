"""A short reproduction of each bug. `tfpatch check` runs this file in a process of its own."""

import importlib.util
import json
import math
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


def _probes() -> list[tuple[str, str, Callable[[], str]]]:
    def glorot(keras: Any = None) -> Any:
        return (keras or tf.keras).initializers.GlorotUniform(seed=1)

    tf_keras = importlib.util.find_spec("tf_keras")  # A clone's folder has no origin.
    v1 = tf.compat.v1.glorot_uniform_initializer
    legacy: list[tuple[str, str, Callable[[], str]]] = [
        ("#105334 tf_keras, None batch", "32x128",
         lambda: _any_batch(glorot(importlib.import_module("tf_keras")))),
    ]  # fmt: skip
    return [
        ("#105334 tf.keras, fixed batch", "32x128", lambda: _draw(glorot())),
        ("#105334 tf.keras, None batch", "32x128", lambda: _any_batch(glorot())),
        ("#105334 tf.compat.v1, None batch", "32x128", lambda: _any_batch(v1())),
        *(legacy if tf_keras and tf_keras.origin else []),
        ("#125391 compiled call and set_weights", "follows", _follows_weights),
        ("loss traced for 2 replicas, run on 4", "3", _stale_trace),
        ("concrete function in strategy.run", "warns", _concrete_function),
        ("loss in py_function in strategy.run", "3",
         lambda: _total(2, lambda: tf.py_function(_average, [], tf.float32))),
        ("mean of 4096 float16 30s", "30", lambda: _half(4096, 30.0, tf.float16)),
        ("float16 global batch of 70000", "0.1",
         lambda: _half(7, 1000.0, tf.float16, global_batch_size=70000)),
        ("mean of 257 bfloat16 3s", "3", lambda: _half(257, 3.0, tf.bfloat16)),
        ("weighted loss of unknown rank", "4.5", _unknown_rank),
    ]  # fmt: skip


def _outcome(probe: Callable[[], str]) -> str:
    try:
        return probe()
    except Exception as error:  # noqa: BLE001 - the exception is the result.
        return type(error).__name__


if __name__ == "__main__":
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 4
    )
    print(json.dumps([[title, want, _outcome(probe)] for title, want, probe in _probes()]))
