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


def _compiled(inner: Any) -> Any:
    class Net(tf.keras.Model):
        def __init__(self) -> None:
            super().__init__()
            self.inner = inner

        @tf.function(autograph=False)
        def call(self, x: Any) -> Any:
            return self.inner(x)

    return Net()


def _dropout_in_inference() -> str:
    net, x = _compiled(tf.keras.layers.Dropout(0.5)), tf.ones([1, 64])
    net(x, training=True)
    return "off" if net(x, training=False).numpy().all() else "on"


def _compiled_mask() -> str:
    net = _compiled(tf.keras.layers.Embedding(3, 1, "ones", mask_zero=True))
    return (
        "kept" if getattr(net(tf.constant([[1, 0]])), "_keras_mask", None) is not None else "lost"
    )


def _kernel() -> Any:
    dense = tf.keras.layers.Dense(1, kernel_initializer="ones")
    dense.build((1, 1))
    return dense.kernel


def _variable_argument() -> str:
    add = tf.function(lambda vs: [v.assign_add(tf.ones_like(v)) for v in vs], autograph=False)
    kernel = _kernel()
    add([kernel])
    return _number(kernel.numpy().item())


def _watch() -> str:
    kernel = _kernel()
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(kernel)
        tripled = kernel * 3.0
    return _number(tape.gradient(tripled, kernel)[0, 0])


def _orthogonal() -> str:
    q = tf.cast(tf.keras.initializers.Orthogonal(seed=1)((6, 4), "bfloat16"), tf.float32)
    return "orthogonal" if abs((tf.transpose(q) @ q - tf.eye(4)).numpy()).max() < 0.02 else "not"


def _keras_half() -> str:
    errors = tf.fill([4096, 1], 30.0)
    return _number(tf.keras.losses.MeanAbsoluteError(dtype="float16")(errors, 0 * errors))


def _step(targets: list[float], **options: float) -> str:
    """The weight after one step of `fit` from 0, on two replicas: twice the mean target."""
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        dense = tf.keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
        model = tf.keras.Sequential([tf.keras.Input((1,)), dense])
        model.compile(tf.keras.optimizers.SGD(1.0, **options), "mse")
    y = tf.constant(targets)[:, None]
    model.fit(tf.data.Dataset.from_tensor_slices((tf.ones_like(y), y)).batch(4), verbose=0)
    return _number(model.get_weights()[0].item())


def _time_distributed() -> str:
    layer = tf.keras.layers.TimeDistributed(tf.keras.layers.Dense(2))
    model = tf.keras.Sequential([tf.keras.Input((None, 3)), layer])
    results = [model.predict(tf.ones([2, steps, 3]), verbose=0) for steps in (7, 5, 6)]
    return ", ".join(str(result.shape[1]) for result in results)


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
    "dropout_in_inference": _dropout_in_inference,
    "compiled_mask": _compiled_mask,
    "variable_argument": _variable_argument,
    "watch": _watch,
    "orthogonal": _orthogonal,
    "keras_float16": _keras_half,
    "clipping": lambda: _step([1.0, 1.0, 1.0, 1.0], clipnorm=0.5),
    "uneven_batch": lambda: _step([0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 3.0]),
    "time_distributed": _time_distributed,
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
