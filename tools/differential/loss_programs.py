"""Programs through the lines of the loss patches."""

import tempfile
import threading

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from sweep import mirrored

_X = np.random.RandomState(0).rand(8, 3).astype("float32")


def _on_replicas(fn, strategy=None):
    strategy = strategy or mirrored()
    step = tf.function(lambda: strategy.run(lambda: fn()), autograph=False)
    return [np.array(v) for v in strategy.experimental_local_results(step())]


def _in_py_function(body):
    lock = threading.Lock()

    def locked():
        with lock:
            return body()

    return _on_replicas(lambda: tf.py_function(locked, [], tf.float32))


def _model(package):
    dense = package.layers.Dense(1, kernel_initializer="ones")
    model = package.Sequential([package.Input((3,)), dense])
    model.compile("sgd", "mse")
    return model


def nn_losses_in_each_dtype():
    return [
        np.array([tf.nn.compute_average_loss(x, _X[:, 0]), tf.nn.scale_regularization_loss(x)])
        for x in (tf.constant(_X), tf.constant(_X, tf.float64))
    ]


def nn_losses_that_half_precision_holds():
    x = tf.constant([1.0, 2.0, 3.0, 6.0], tf.float16)
    return np.array([tf.nn.compute_average_loss(x), tf.nn.scale_regularization_loss([x, x])])


def nn_loss_on_replicas_and_its_trace_count():
    loss = tf.function(lambda: tf.nn.compute_average_loss(_X))
    return _on_replicas(loss), _on_replicas(loss), loss.experimental_get_tracing_count()


def nn_loss_of_unknown_rank():
    loss = tf.function(
        lambda x: tf.nn.compute_average_loss(x, 2.0, tf.constant(16)), [tf.TensorSpec(None)]
    )
    return loss(_X).numpy()


def regularization_of_an_extension_type():
    class Boxed(tf.experimental.ExtensionType):
        values: tf.Tensor

        def __tf_tensor__(self, dtype=None, name=None):
            return self.values

    return tf.nn.scale_regularization_loss(Boxed(tf.constant(_X))).numpy()


def concrete_function_with_a_global_batch_size():
    loss = tf.function(lambda: tf.nn.compute_average_loss(_X, global_batch_size=16))
    return _on_replicas(loss.get_concrete_function())


def exported_model_with_add_loss():
    class Penalized(keras.layers.Layer):
        def call(self, x):
            self.add_loss(keras.losses.MeanSquaredError()(x, 2 * x))
            self.add_loss(tf.nn.scale_regularization_loss(x))
            return 2 * x

    model = keras.Sequential([keras.Input((3,)), Penalized()])
    with tempfile.TemporaryDirectory() as folder:
        model.export(folder, verbose=False)
        loaded = tf.saved_model.load(folder)
    return _on_replicas(lambda: loaded.serve(_X))


def predict_in_py_function():
    models = [_model(keras), _model(tf_keras)]
    return _in_py_function(lambda: np.stack([m.predict(_X, verbose=0) for m in models]))


def fit_in_py_function():
    def body():
        model = _model(keras)
        model.fit(_X, _X[:, :1], shuffle=False, verbose=0)
        return model.get_weights()[0]

    return _in_py_function(body)


def keras_metric_in_py_function():
    def mse(y_true, y_pred):
        value = tf.py_function(keras.losses.MeanSquaredError(), [y_true, y_pred], tf.float32)
        return tf.reshape(value, [])

    with mirrored().scope():
        model = _model(keras)
        model.compile(loss="mse", metrics=[mse])
    return model.evaluate(_X, _X[:, :1], verbose=0)


def keras_loss_in_a_custom_loop():
    loss = keras.losses.MeanSquaredError()
    return _on_replicas(lambda: loss(_X, 2 * _X, _X[:, 0]))


def even_batch_in_a_custom_loop():
    strategy, loss = mirrored(), keras.losses.MeanSquaredError()
    nested = tf.function(tf.nn.compute_average_loss)
    (batch,) = strategy.experimental_distribute_dataset(tf.data.Dataset.from_tensors(_X))
    step = tf.function(lambda: strategy.run(lambda x: loss(x, 2 * x) + nested(x), (batch,)))
    return strategy.experimental_local_results(step())


def tf_keras_fit_on_even_batches():
    with mirrored().scope():
        dense = tf_keras.layers.Dense(1, kernel_initializer="ones", kernel_regularizer="l2")
        model = tf_keras.Sequential([dense])
        model.compile("sgd", "mse")
    history = model.fit(_X, _X[:, :1], batch_size=4, shuffle=False, verbose=0).history
    return history, model.get_weights()


def keras_metric_with_an_unreduced_loss():
    with mirrored().scope():
        model = _model(keras)
        model.compile(loss="mse", metrics=[keras.losses.MeanAbsoluteError(reduction=None)])
    return model.evaluate(_X, _X[:, :1], verbose=0)


def keras_losses_that_half_precision_holds():
    y = tf.constant([[1.0], [2.0], [3.0], [6.0]], tf.float16)
    return [
        np.array(loss(0 * y, y, [1.0, 1.0, 2.0, 0.5]))
        for reduction in ("sum_over_batch_size", "sum", "none")
        for loss in (
            keras.losses.MeanAbsoluteError(reduction=reduction, dtype="float16"),
            tf_keras.losses.MeanAbsoluteError(reduction=reduction),
        )
    ]


def keras_float32_loss_graphs():
    def ops_of(loss):
        graph = tf.function(lambda: loss(_X, 2 * _X, _X[:, 0])).get_concrete_function().graph
        return [op.type for op in graph.get_operations() if op.type != "NoOp"]

    return ops_of(keras.losses.MeanSquaredError()), ops_of(tf_keras.losses.MeanSquaredError())


def nn_loss_with_weights_of_unknown_rank():
    loss = tf.function(tf.nn.compute_average_loss, [tf.TensorSpec(None)] * 2)
    return loss(_X, 2.0).numpy(), loss(_X, _X).numpy()
