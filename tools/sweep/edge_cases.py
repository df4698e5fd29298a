"""The calls of the sweep over edge values, and their inputs."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

DTYPES = ("float32", "float64", "float16", "complex64")

_UNARY = """
abs acos acosh angle asin asinh atan atanh bessel_i0e bessel_i1e ceil conj cos cosh digamma erf erfc
erfcinv erfinv exp expm1 floor lgamma log log1p log_sigmoid ndtri negative reciprocal
reciprocal_no_nan rint round rsqrt sigmoid sign sin sinh softplus softsign sqrt square tan tanh
"""
_BINARY = """
add atan2 divide divide_no_nan floordiv floormod maximum minimum multiply multiply_no_nan pow
squared_difference subtract xdivy xlog1py xlogy
"""
# These sum a series, which can take minutes for very large arguments.
_SERIES = "igamma igammac zeta"
_ACTIVATIONS = "elu gelu leaky_relu relu relu6 selu silu"
_KERAS_UNARY = "celu hard_sigmoid hard_silu hard_tanh log10 log2 soft_shrink squareplus"
_KERAS_BINARY = "hypot logaddexp"
# Each of these is called on rows of three edge values, as `x`.
_ROWS = """
tf.nn.softmax(x); tf.nn.log_softmax(x); tf.reduce_logsumexp(x, -1); tf.math.l2_normalize(x, -1)
tf.norm(x, axis=-1); tf.norm(x, 1, -1); tf.math.reduce_euclidean_norm(x, -1); tf.reduce_prod(x, -1)
tf.math.reduce_std(x, -1); tf.math.reduce_variance(x, -1); tf.reduce_mean(x, -1)
tf.reduce_max(x, -1); tf.math.cumprod(x, -1); tf.math.cumulative_logsumexp(x, -1)
tf.clip_by_norm(x, 1, [-1]); tf.clip_by_value(x, 0, 1); tf.nn.l2_loss(x[:4])
tf.nn.sigmoid_cross_entropy_with_logits(tf.ones_like(x), x)
tf.nn.softmax_cross_entropy_with_logits(tf.ones_like(x) / 3, x)
tf.nn.sparse_softmax_cross_entropy_with_logits(tf.zeros(x.shape[0], tf.int32), x)
tf.image.rgb_to_hsv(tf.clip_by_value(x, 0, 1)); tf.image.hsv_to_rgb(tf.clip_by_value(x, 0, 1))
keras.losses.binary_crossentropy(tf.zeros_like(x), x)
keras.losses.binary_focal_crossentropy(tf.ones_like(x), x)
keras.losses.categorical_crossentropy(tf.ones_like(x) / 3, x)
keras.losses.cosine_similarity(tf.ones_like(x), x); keras.losses.poisson(tf.ones_like(x), x)
keras.losses.kl_divergence(tf.ones_like(x) / 3, x); keras.losses.log_cosh(tf.ones_like(x), x)
keras.losses.mean_squared_logarithmic_error(tf.ones_like(x), x); keras.ops.normalize(x)
keras.ops.log(keras.ops.add(keras.ops.subtract(1, x), 1e-7))
"""
# And these on Hermitian matrices.
_MATRICES = """
tf.linalg.eigvalsh(x); tf.linalg.svd(x, compute_uv=False); tf.linalg.cholesky(x + 9 * eye(x))
tf.linalg.inv(x + 9 * eye(x)); tf.linalg.solve(x + 9 * eye(x), x); tf.matmul(x, x, False, True)
tf.linalg.triangular_solve(x + 9 * eye(x), x, adjoint=True); tf.einsum("bij,bjk->bik", x, x)
tf.abs(tf.linalg.qr(x + 9 * eye(x))[1]); tf.linalg.logdet(x + 9 * eye(x))
"""


class Call(NamedTuple):
    name: str
    function: Callable[..., Any]
    # Gives the arguments in a dtype. Along their first axis, the examples are independent.
    inputs: Callable[[str], list[Any]]


def _values(dtype: str, few: bool = False) -> Any:
    """0, ±1, the numbers beside them, the poles and bounds of the functions, and the extremes."""
    info = np.finfo(dtype)
    if np.dtype(dtype).kind == "c":
        values = [0, 1, -1, 1j, -1j, 0.5 + 2j, -2 - 0.5j]
        return np.array(values + ([] if few else [-2, 2, 1e-10 + 1e-10j, 30 - 30j, 1e10j]), dtype)
    # Not the denormal numbers, which each device treats in its own way.
    sizes = [1, 0.5, 2, np.sqrt(info.tiny) * 4, np.sqrt(info.max) / 4]
    if not few:
        sizes += [1 - info.epsneg, 1 + info.eps, info.eps, 20, 80, 100, info.tiny * 4, info.max / 4]
    return np.array([0, *sizes, *np.negative(sizes)], dtype)


def _singles(dtype: str) -> list[Any]:
    return [_values(dtype)]


def _pairs(dtype: str) -> list[Any]:
    return list(np.array(list(itertools.product(_values(dtype, True), repeat=2)), dtype).T)


def _modest_pairs(dtype: str) -> list[Any]:
    x, y = _pairs(dtype)
    return [z[(abs(x) < 100) & (abs(y) < 100)] for z in (x, y)]


def _rows(dtype: str) -> list[Any]:
    values = _values(dtype, True)
    return [np.array([row for x in values for row in ([x, x, x], [x, 0, 0], [x, 1, 0.5])], dtype)]


def _matrices(dtype: str) -> list[Any]:
    z = 1 + 2j if np.dtype(dtype).kind == "c" else 2
    full = np.array([[1, z], [np.conj(z), -3]])
    return [np.array([0 * full, np.diag([1, 2]), full, 1e-4 * full], dtype)]


def _eye(x: Any) -> Any:
    return tf.eye(x.shape[-1], dtype=x.dtype)


def _named(prefix: str, names: str, inputs: Callable[[str], list[Any]]) -> Iterator[Call]:
    root, _, path = prefix.partition(".")
    module = operator.attrgetter(path)({"tf": tf, "keras": keras}[root])
    return (Call(f"{prefix}.{name}", getattr(module, name), inputs) for name in names.split())


def _written(text: str, inputs: Callable[[str], list[Any]]) -> Iterator[Call]:
    for source in text.strip().replace("\n", "; ").split("; "):
        function = eval(f"lambda x: {source}", {"tf": tf, "keras": keras, "eye": _eye})
        yield Call(source, function, inputs)


CALLS = [
    *_named("tf.math", _UNARY, _singles),
    *_named("tf.nn", _ACTIVATIONS, _singles),
    *_named("keras.ops", _KERAS_UNARY, _singles),
    *(Call(f"x ** {n}", functools.partial(tf.pow, y=n), _singles) for n in (0.5, -1, 2, 3)),
    *_named("tf.math", _BINARY, _pairs),
    *_named("tf.math", _SERIES, _modest_pairs),
    *_named("keras.ops", _KERAS_BINARY, _pairs),
    *_written(_ROWS, _rows),
    *_written(_MATRICES, _matrices),
]
