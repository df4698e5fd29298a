"""Programs through the lines of TensorFlow's patches for unknown dimensions."""

import numpy as np
import tensorflow as tf

tnp = tf.experimental.numpy


def _uniform(*shape):
    return tf.constant(np.random.RandomState(0).rand(*shape), tf.float32)


def _with_gradient(fn, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = fn(x)
        loss = tf.reduce_sum(tf.sin(y))
    return y, tape.gradient(loss, x)


def _traced(fn, x, shape):
    spec = tf.TensorSpec(shape, x.dtype)
    return tf.function(lambda x: fn(x), input_signature=[spec], autograph=False)(x)


def gradients_of_decompositions():
    functions = (lambda x: tf.linalg.svd(x)[1], lambda x: tf.linalg.qr(x)[0])
    return [_with_gradient(f, _uniform(*shape)) for f in functions for shape in ((4, 3), (3, 4))]


def gradients_of_pools_and_patches():
    sizes = [1, 2, 2, 1]
    return [
        _with_gradient(
            lambda x: tf.nn.fractional_avg_pool(x, [1, 1.4, 1.4, 1], seed=1)[0],
            _uniform(1, 5, 6, 1),
        ),
        _with_gradient(
            lambda x: tf.image.extract_patches(x, sizes, sizes, [1] * 4, "SAME"),
            _uniform(1, 3, 4, 1),
        ),
        _with_gradient(
            lambda x: tf.extract_volume_patches(x, [*sizes, 1], [*sizes, 1], "VALID"),
            _uniform(1, 3, 4, 2, 1),
        ),
        _with_gradient(lambda x: tf.nn.isotonic_regression(x)[0], _uniform(2, 4)),
        _with_gradient(lambda x: tf.math.approx_max_k(x, 2)[0], _uniform(2, 4)),
    ]


def diagonals_and_tridiagonal_systems():
    x = _uniform(3)
    return [
        _traced(tf.linalg.diag, x, [None]),
        tf.linalg.set_diag(_uniform(3, 3), x),
        tf.linalg.tridiagonal_solve([x[1:], x + 2, x[1:]], x, "sequence"),
        _traced(lambda x: tf.linalg.tridiagonal_solve([x, x + 2, x], x, "sequence"), x, [None]),
        tf.linalg.eigh_tridiagonal(x, x[1:], eigvals_only=False),
        tf.norm(_uniform(2, 3, 4), 2, [-1, 0]),
    ]


def signals():
    x = _uniform(2, 16)
    return [
        tf.signal.dct(x, n=20),
        tf.signal.inverse_mdct(tf.signal.mdct(x, 8)),
        tf.signal.linear_to_mel_weight_matrix(4, 9),
        _traced(tf.signal.kaiser_window, tf.constant(5), []),
    ]


def images():
    x, seed = _uniform(6, 8, 3), [1, 2]
    adjustments = {
        "brightness": [0.2],
        "hue": [0.2],
        "contrast": [0.2, 0.7],
        "saturation": [0.2, 0.7],
        "jpeg_quality": [30, 70],
    }
    conversions = ("rgb_to_yiq", "yiq_to_rgb", "rgb_to_yuv", "yuv_to_rgb", "total_variation")
    return [
        [getattr(tf.image, f"random_{n}")(x, *args, seed=1) for n, args in adjustments.items()],
        [getattr(tf.image, f"stateless_random_{n}")(x, *a, seed) for n, a in adjustments.items()],
        [getattr(tf.image, name)(x) for name in conversions],
        tf.image.image_gradients(x[None]),
        tf.image.ssim_multiscale(x, x * x, 1.0, (0.4, 0.6), 2),
        _traced(lambda x: tf.image.central_crop(x, 0.5), x, [None, None, 3]),
        _traced(tf.image.grayscale_to_rgb, x[..., :1], [None, None, 1]),
    ]


def network_functions():
    x, filters = _uniform(1, 5, 6, 2), _uniform(2, 2, 2, 2)
    labels, logits = tf.constant([[0, 1]]), _uniform(4, 1, 3)
    unique = tf.nn.ctc_unique_labels(labels)
    return [
        tf.nn.atrous_conv2d(x, filters, 2, "SAME"),
        tf.nn.atrous_conv2d_transpose(x, filters, [1, 5, 6, 2], 2, "SAME"),
        tf.nn.softmax(x, 1),
        tf.nn.dropout(x, 0.5, [None, 1, None, 2], seed=1),
        tf.nn.ctc_loss(labels, logits, [2], [4], unique=unique, blank_index=-1),
    ]


def numpy_functions():
    x = _uniform(3, 4)
    return [
        [tnp.tril(x), tnp.triu(x, 1), tnp.diag(x, 1), tnp.diag(x[0]), tnp.diagonal(x, -1)],
        [tnp.eye(2, 3), tnp.arange(4), tnp.diag_indices(2), tnp.split(x, [1])],
        [tnp.linspace(1.0, 2.0, 3), tnp.geomspace(1.0, 2.0, 3), tnp.array_equal(x, x)],
        [tnp.kron(x, x[0]), tnp.kron(x[0], x), tnp.polyval(x[0, :1], x), tnp.repeat(x, 2)],
    ]


def unknown_dimensions_without_cond():
    """Stock traces the branches of a `cond`, or the body of a loop, for each of these."""
    x, images = _uniform(3, 4), _uniform(2, 7, 8, 1)
    functions = (
        lambda x: _with_gradient(lambda x: tf.linalg.set_diag(x, x[:, 0]), x),
        lambda x: tf.signal.frame(x, tf.shape(x)[0], tf.shape(x)[1] // 2),
        lambda x: tf.signal.dct(x, n=6),
        lambda x: [tnp.diag(x, 1), tnp.diag(x[0]), tnp.diagonal(x, -1), tnp.array_equal(x, x)],
    )
    return [
        [_traced(f, x, [None, None]) for f in functions],
        _traced(lambda x: tf.image.ssim_multiscale(x, x * x, 1, (0.4, 0.6), 2), images, [None] * 4),
        _traced(tf.image.transpose, images[0], None),
        _traced(tf.image.rot90, images, None),
    ]
