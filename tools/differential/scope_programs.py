"""Programs in which a stateless scope, or a mask, meets a `tf.function`."""

import keras
import numpy as np
import tensorflow as tf

X = np.random.RandomState(0).randn(4, 3).astype("float32")


def _dense():
    dense = keras.layers.Dense(2)
    dense.build(X.shape)
    return dense


def helper_under_one_scope():
    dense = _dense()
    helper = tf.function(lambda x: dense(x))
    with keras.StatelessScope([(dense.kernel, tf.ones((3, 2)))]) as scope:
        return helper(X), helper(2 * X), scope.get_current_value(dense.kernel)


def scope_inside_a_step():
    dense = _dense()
    step = tf.function(lambda x: dense.stateless_call(dense.trainable_variables, [], x)[0])
    before = step(X)
    dense.bias.assign([1.0, 2.0])
    return before, step(X)


def helper_in_a_layer_that_passes_masks():
    dense = _dense()
    helper = tf.function(lambda x: dense(x))

    class Block(keras.layers.Layer):
        def call(self, x):
            return helper(x)

    block = Block()
    block.supports_masking = True
    output = block(keras.layers.Masking()(np.stack([X, 0 * X])))
    return output, output._keras_mask
