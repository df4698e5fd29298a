"""Programs beside the ops that the patches write out for XLA."""

import tempfile

import numpy as np
import tensorflow as tf


def _images():
    return tf.constant(np.random.RandomState(0).rand(2, 6, 5, 3), tf.float32)


def _ops_that_xla_lacks(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.image.resize(x, (4, 9), "bicubic")
        y = tf.math.segment_sum(tf.nn.max_pool_with_argmax(y, 2, 2, "SAME")[0], [0, 2])
    return y, tape.gradient(y, x)


def graph_without_xla_keeps_its_ops():
    function = tf.function(_ops_that_xla_lacks).get_concrete_function(_images())
    return function(_images()), [node.op for node in function.function_def.node_def]


def resizes_and_pools_that_xla_has():
    def call(x):
        resized = [tf.image.resize(x, (4, 9), method) for method in ("nearest", "bilinear")]
        return resized, tf.nn.max_pool2d(x, 2, 2, "SAME")

    return tf.function(call, jit_compile=True)(_images())


def compiled_function_saved_and_loaded():
    root = tf.Module()
    root.call = tf.function(lambda x: tf.sin(x), [tf.TensorSpec(None)], jit_compile=True)
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(root, folder)
        return tf.saved_model.load(folder).call(_images())


def transform_layers_without_xla():
    layers = tf.keras.layers
    stack = [
        layers.RandomRotation(0.2), layers.RandomZoom(0.2), layers.RandomShear(0.2),
        layers.RandomTranslation(0.2, 0.2), layers.RandomPerspective(), layers.AugMix((0, 1)),
    ]  # fmt: skip
    return [layer(_images(), training=True) for layer in stack]


def ctc_loss_with_sparse_labels():
    labels = tf.sparse.from_dense([[1, 2, 0], [2, 1, 1]])
    logits = tf.random.stateless_normal((6, 2, 4), [1, 2])

    def loss(logits):
        return tf.nn.ctc_loss(labels, logits, None, [6, 5], blank_index=0)

    return loss(logits), tf.function(loss, autograph=False)(logits)
