"""Programs through the lines of the patches for recomputed and custom gradients."""

import types

import keras
import numpy as np
import tensorflow as tf
from keras import layers

X = np.random.RandomState(0).randn(4, 3).astype("float32")


def _gradients(f, weights, compiled):
    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = f(x)
        return tape.gradient(y, [x, *weights])

    return (tf.function(step) if compiled else step)(tf.constant(X))


def recomputed_dense():
    dense = layers.Dense(2, "tanh")
    dense.build(X.shape)
    return [_gradients(tf.recompute_grad(dense), dense.weights, mode) for mode in (False, True)]


def recomputed_with_an_eager_keyword():
    f = tf.recompute_grad(lambda x, power: x**power)
    return _gradients(lambda x: f(x, power=2), [], compiled=False)


def recomputed_with_a_read_only_mapping():
    f = tf.recompute_grad(lambda x, options: x ** options["power"])
    options = types.MappingProxyType({"power": 2})
    return _gradients(lambda x: f(x, options=options), [], compiled=False)


def recomputed_with_added_noise():
    f = tf.recompute_grad(lambda x: 2 * x + tf.random.normal(()))
    return _gradients(f, [], compiled=True)


def recomputed_dropout_with_its_seed_put_back():
    dropout = layers.Dropout(0.5, seed=1)

    def f(x):
        dropout.seed_generator.state.assign([1, 7])
        return dropout(x * x, training=True)

    return _gradients(getattr(keras, "remat", tf.recompute_grad)(f), [], compiled=False)


def recomputed_sum_of_added_losses():
    dense = layers.Dense(2, activity_regularizer="l2")
    dense.build(X.shape)
    f = tf.recompute_grad(lambda x: tf.reduce_sum(dense(x)) + sum(dense.losses))
    return _gradients(f, dense.weights, compiled=False), dense.losses


def gradient_through_a_loop_and_a_branch():
    w = tf.Variable(0.5)

    def body(y):
        return (tf.cond(y[0, 0] > 0, lambda: y * w, lambda: -y),)

    def f(x):
        return tf.while_loop(lambda _: True, body, (x,), maximum_iterations=2)[0]

    return _gradients(f, [w], compiled=True)
