"""Times TensorFlow's functions in a `tf.function`: unknown dimensions against static ones.

Run it as `tfpatch run -- python benchmarks/tf_unknown_dimensions.py [SECONDS_EACH [PATTERN]]`. It
measures the CPU time of the process, which other work disturbs less than it does the clock.
"""

import re
import sys
import time
from collections.abc import Callable
from typing import Any

import tensorflow as tf
import turns

tnp = tf.experimental.numpy
Function = Callable[[Any], Any]
IMAGES, MATRIX, MATRICES = (8, 128, 160, 3), (512, 1024), (8, 256, 256)


def gradient(function: Function) -> Function:
    def wrapped(x: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(x)
            results = function(x)
        return tape.gradient(results, x, results)

    return wrapped


def volume_patches(x: Any) -> Any:
    return tf.reshape(tf.extract_volume_patches(x, [1, 2, 2, 2, 1], [1] * 5, "SAME"), [-1])


def tridiagonal_solve(x: Any) -> Any:
    return tf.linalg.tridiagonal_solve([x[:, 1:], x + 3, x[:, :-1]], x, "sequence")


def ctc_loss(logits: Any) -> Any:
    labels = tf.ones((8, 10), tf.int64)
    return tf.nn.ctc_loss(labels, logits, [10] * 8, [50] * 8, blank_index=-1)


# Each with the shape of its input. All dimensions are unknown, and with "any rank" the rank too.
SUBJECTS: dict[str, tuple[Function, tuple[int, ...]]] = {
    "svd, gradient, tall": (gradient(tf.linalg.svd), (256, 96)),
    "svd, gradient, square": (gradient(tf.linalg.svd), (128, 128)),
    "qr, gradient": (gradient(tf.linalg.qr), (256, 128)),
    "extract_volume_patches, gradient": (gradient(volume_patches), (2, 16, 16, 16, 8)),
    "fractional_avg_pool, gradient": (
        gradient(lambda x: tf.nn.fractional_avg_pool(x, [1, 1.4, 1.4, 1], seed=1)[0]),
        IMAGES,
    ),
    "isotonic_regression, gradient": (
        gradient(lambda x: tf.nn.isotonic_regression(x)[0]),
        (32, 1024),
    ),
    "ssim_multiscale": (
        lambda x: tf.image.ssim_multiscale(x, x * x, 1.0, (0.4, 0.6)),
        (2, 64, 80, 3),
    ),
    "ctc_loss": (ctc_loss, (50, 8, 64)),
    "dropout, with noise_shape": (lambda x: tf.nn.dropout(x, 0.5, [None, 1, None]), MATRICES),
    "dilated convolution": (
        lambda x: tf.nn.atrous_conv2d(x, x[:3, :3, :16], 2, "SAME"),
        (4, 48, 48, 16),
    ),
    "diag": (lambda x: tf.linalg.diag(x, k=1), (8, 256)),
    "set_diag, a band": (lambda x: tf.linalg.set_diag(x, x[:, :3], k=(-1, 1)), MATRICES),
    "tridiagonal_solve": (tridiagonal_solve, (128, 1024)),
    "eigh_tridiagonal": (lambda x: tf.linalg.eigh_tridiagonal(x, x[1:]), (100,)),
    "norm, of order 2": (lambda x: tf.norm(x, 2, [0, 1]), (256, 96)),
    "dct, type IV": (lambda x: tf.signal.dct(x, 4), (128, 512)),
    "inverse_mdct": (tf.signal.inverse_mdct, (4, 64, 256)),
    "central_crop": (lambda x: tf.image.central_crop(x, 0.8), (8, 256, 320, 3)),
    "resize, any rank": (lambda x: tf.image.resize(x, (224, 224)), (480, 640, 3)),
    "rot90, any rank": (tf.image.rot90, (480, 640, 3)),
    "numpy.tril": (tnp.tril, MATRICES),
    "numpy.tril, with an offset": (lambda x: tnp.tril(x, -1), MATRIX),
    "numpy.diagonal": (lambda x: tnp.diagonal(x, 1), (128, 128, 32)),
    "numpy.split": (lambda x: tnp.split(x, [100, 700], 1), MATRIX),
    "numpy.kron": (lambda x: tnp.kron(x, x[0]), (64, 96)),
    "numpy.polyval": (lambda x: tnp.polyval(x[0, :8], x), MATRIX),
    "numpy.array_equal": (lambda x: tnp.array_equal(x, -x), MATRIX),
}


def timer(function: Function, x: Any, shape: Any) -> Callable[[], float]:
    wrapped = tf.function(lambda x: function(x), [tf.TensorSpec(shape)], autograph=False)
    traced = wrapped.get_concrete_function()

    def seconds() -> float:
        start = time.process_time()
        traced(x)
        return time.process_time() - start

    seconds()
    return seconds


def main(duration: str = "1", pattern: str = "") -> None:
    turns.heading("static", "unknown / static")
    for name, (function, shape) in SUBJECTS.items():
        if not re.search(pattern, name):
            continue
        x = tf.random.stateless_uniform(shape, (0, 0))
        dims = None if name.endswith("any rank") else [None] * len(shape)
        turns.report(name, *(timer(function, x, d) for d in (shape, shape, dims)), float(duration))


if __name__ == "__main__":
    main(*sys.argv[1:])
