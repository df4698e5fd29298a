"""Programs through the lines of the patches that keep values under compilation."""

from unittest import mock

import keras
import numpy as np
import tensorflow as tf


def _uniform(*shape):
    return tf.constant(0.1 + np.random.RandomState(0).rand(*shape), tf.float32)


def _in_each_mode(fn, *args):
    modes = (tf.function(fn, jit_compile=xla, autograph=False) for xla in (False, True))
    return [fn(*args), *(mode(*args) for mode in modes)]


def _gradient(fn):
    def differentiate(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = fn(x)
        return tape.gradient(y, x)

    return differentiate


def sums_and_products_of_constants():
    def fn(p):
        terms = [1.0 - p + 0.3, tf.add(p - 2.0, 0.01), p * 255.0 * 0.3, p / 7.0]
        return tf.add_n(terms), tf.nn.bias_add(1.0 - p, [0.1, 0.2]), tf.sqrt(p) + 1e-8

    return _in_each_mode(fn, _uniform(3, 2))


def epsilon_kept_by_hand():
    return _in_each_mode(lambda p: tf.math.log(tf.maximum(1.0 - p, 0.0) + 1e-8), _uniform(8))


def gradients_of_roots():
    ops = (tf.sqrt, tf.math.rsqrt, tf.math.reciprocal, lambda x: tf.raw_ops.Inv(x=x))
    # Powers of four, since a second derivative may add its terms in another order.
    exact = tf.constant([0.25, 1.0, 4.0])
    return (
        _in_each_mode(lambda x: [_gradient(op)(x) for op in ops], _uniform(8)),
        _in_each_mode(lambda x: [_gradient(_gradient(op))(x) for op in ops], exact),
    )


def eigenvalues_without_xla():
    def fn(x):
        return tf.linalg.eigh(x), tf.linalg.eigvalsh(x)

    hermitian = tf.constant(np.complex64([[2, 1j], [-1j, 2]]))
    return fn(hermitian), tf.function(fn)(hermitian), tf.function(fn)(_uniform(3, 3))


def forward_mode_through_a_function():
    product = tf.function(lambda a, b: a * b)
    x = _uniform(3)
    with tf.autodiff.ForwardAccumulator(x, tf.ones(3)) as forward:
        y = product(x, tf.sin(x))
    return forward.jvp(y)


def normal_quantiles():
    p = tf.constant([0.0, 0.001, 0.3, 0.5, 0.999, 1.0])
    return _in_each_mode(lambda p: (tf.math.ndtri(p), tf.math.erfcinv(p)), p)


def fit_where_auto_chooses_xla():
    x, y = _uniform(10, 3).numpy(), _uniform(10, 1).numpy()
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    with mock.patch.object(model, "_resolve_auto_jit_compile", return_value=True):
        model.compile("sgd", "mse")
    history = model.fit(x, y, 4, epochs=2, shuffle=False, verbose=0).history
    return history, model.evaluate(x, y, verbose=0), model.predict(x, verbose=0), model.jit_compile


def predict_with_xla_turned_on_later():
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.jit_compile = True
    return model.predict(_uniform(4, 3), verbose=0), model.jit_compile
