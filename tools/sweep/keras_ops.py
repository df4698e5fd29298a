"""The cases of `keras.ops`. Each is a function of the op and of its inputs."""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from sweep.keras_inputs import Array, arrays, ascending, bools, definite, ints, nans, signed
from sweep.law import Case

CASES: dict[str, list[Callable[[Any], Case]]] = defaultdict(list)
REASONS = {
    "convert_to_numpy": "it needs a value, which no trace has",
    "dtype": "it returns a string",
    "vectorize": "on TensorFlow it raises eagerly too, for any array",
}
FIRST = {"data_format": "channels_first"}


def call(names: str, body: Callable[..., Any], *inputs: Array | str, **options: Any) -> None:
    for name in names.split():
        CASES[name].append(
            lambda op: Case(functools.partial(body, op), **arrays(*inputs), **options)
        )


def case(names: str, *inputs: Array | str, **kwargs: Any) -> None:
    call(names, lambda op, *xs: op(*xs, **kwargs), *inputs)


def size(x: Any, axis: int = 0) -> Any:
    return ops.shape(x)[axis]


# Elementwise

case(
    """abs absolute angle arcsinh arctan cbrt ceil celu conj conjugate copy cos cosh deg2rad elu erf
    erfc exp exp2 expm1 fabs floor gelu hard_shrink hard_sigmoid hard_silu hard_swish hard_tanh i0
    imag isreal leaky_relu log_sigmoid negative rad2deg real reciprocal relu relu6 round selu
    sigmoid sign signbit silu sin sinc sinh soft_shrink softplus softsign sparse_plus
    sparse_sigmoid square squareplus stop_gradient swish tan tanh tanh_shrink trunc""",
    signed("ab"),
)
case("arccos arcsin arctanh erfinv lgamma log log10 log1p log2 rsqrt sqrt", "ab")
case("arccosh", Array("ab", lambda x: x + 1))
case("isfinite isinf isnan isneginf isposinf nan_to_num", nans("ab"))
case("isfinite isinf isnan isneginf isposinf bitwise_invert bitwise_not", ints("ab"))
case("logical_not", bools("ab"))
case("round", signed("ab"), decimals=1)
case("threshold", signed("ab"), threshold=0.5, default_value=2.0)
case("clip", signed("ab"), x_min=-1, x_max=1)
case("cast saturate_cast", signed("ab"), dtype="int8")
case("array convert_to_tensor empty_like ones_like zeros_like", "ab", dtype="float16")
case("full_like", "ab", fill_value=2)
case("is_tensor ndim shape size", "ab")
case(
    """add allclose arctan2 copysign divide divide_no_nan equal float_power floor_divide fmax fmin
    fmod gammainc greater greater_equal heaviside hypot isclose less less_equal logaddexp logaddexp2
    maximum minimum mod multiply nextafter not_equal power subtract true_divide""",
    "ab",
    "b",
)
case("add polar", "abc", "11c")
case("logical_and logical_or logical_xor", bools("ab"), bools("b"))
case(
    """bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor gcd lcm left_shift
    right_shift""",
    ints("a1"),
    ints("b"),
)
case("ldexp", "ab", ints("b"))
case("where", bools("ab"), "ab", "b")
case("where nonzero", bools("ab"))
call("select", lambda op, x, y: op([x > 0.7, x > 0.3], [x, y], 2.0), "ab", "ab")
for _dtype in ("int32", "uint8"):
    case("view", "ab", dtype=_dtype)
case("view", ints("ae", dtype="int16"), dtype="int32")
case("view_as_complex", "ab2")
case("view_as_real", Array("ab", dtype="complex64"))

# Along axes

_REDUCE = "amax amin logsumexp max mean median min prod ptp std sum var"
_NAN_REDUCE = "nanmax nanmean nanmedian nanmin nanprod nanstd nansum nanvar"
_KINDS: list[dict[str, Any]] = [{}, {"axis": (0, 2), "keepdims": True}]
for _kwargs in _KINDS:
    case(_REDUCE, "abc", **_kwargs)
    case(_NAN_REDUCE, nans("abc"), **_kwargs)
    case("all any", bools("abc"), **_kwargs)
    case("quantile percentile", "abc", q=[0.2, 0.7], **_kwargs)
    case("nanquantile nanpercentile", nans("abc"), q=[0.2, 0.7], **_kwargs)
case("quantile nanquantile", "abc", ascending("d"), axis=1, method="nearest")
case("argmax argmin nanargmax nanargmin", "abc", axis=1, keepdims=True)
_ALONG = """argmax argmin argsort average count_nonzero cumprod cumsum diff flip log_softmax
    nancumprod nancumsum normalize softmax sort sparsemax trapezoid"""
case(_ALONG, "abc")
case(_ALONG, "abc", axis=1)
case("trapezoid", "abc", ascending("abc"), axis=1)
call("average", lambda op, x, w: op(x, 1, w), "abc", "b")
call("average", lambda op, x, w: op(x, 1, w), "aFc", "a6c")
call("average", lambda op, x, w: op(x, 1, w), "aFc", "6")
call("argpartition", lambda op, x: ops.sort(op(x, 2, 1)[:, :2], axis=1), "abc")
case("top_k", "ab", k=2)
case("in_top_k", ints("a", 4), "ab", k=2)
case("in_top_k", ints("ca", 4), "cab", k=2)
case("moments", "abc", axes=[0, 1])
case("glu", "ae")
case("glu", "aeb", axis=1)
case("bincount", ints("h"), minlength=9)
case("bincount", ints("ah"), "ah")
case("histogram", "h", bins=4)
case("histogram", "h", bins=4, range=(0.0, 1.0))
case("digitize", "ab", bins=[0.2, 0.5])
case("digitize", "ab", ascending("c"))
case("searchsorted", ascending("h"), "b", side="right")
case("isin", ints("ab"), ints("c"))
case("isin", ints("ab"), ints("1"), assume_unique=True, invert=True)
case("unique", ints("ab"), return_inverse=True, return_counts=True)
case("unique", ints("ha", 2), axis=0, size=4)
_SEGMENTS = "segment_max segment_min segment_prod segment_sum"
case(_SEGMENTS, "hb", ints("h", 3), num_segments=3)
case(_SEGMENTS, "hb", ints("h", 3))
case("corrcoef", "ah")
case("cov", "Ch")
for _mode in ("valid", "same", "full"):
    case("correlate", "b", "c", mode=_mode)

# Shapes

case("diag diagflat", "b", k=1)
case("diag tril triu", "bc", k=-1)
case("diagonal trace", "abc")
case("diagonal trace", "abc", offset=1, axis1=2, axis2=1)
case("fliplr flipud ravel rot90 transpose", "abc")
case("rot90", "abc", k=3, axes=(2, 0))
case("expand_dims", "ab", axis=(0, 2))
case("squeeze", "a1b", axis=1)
case("moveaxis", "abc", source=0, destination=-1)
case("swapaxes", "abc", axis1=0, axis2=2)
case("roll", "ab", shift=2)
case("roll", "ab", shift=2, axis=1)
case("repeat", "ab", repeats=2, axis=1)
case("tile", "ab", repeats=(2, 1, 3))
case("pad", "bh", pad_width=((1, 2), (0, 3)), mode="reflect")
case("append", "ab", "cb", axis=0)
case("get_item", "abc", key=(slice(1, None), -1))
case("take", "abc", ints("d", 4), axis=1)
case("take_along_axis", "abc", ints("1dc", 4), axis=1)
case("rearrange", "abe", pattern="a b (c d) -> (b a) d c", c=2)
case("vander", "b")
case("meshgrid", "a", "b")
case("unstack", "aC", axis=1)
case("unstack", "a3", num=3, axis=1)
case("split hsplit vsplit dsplit", "eee", indices_or_sections=2)
case("split hsplit vsplit dsplit", "bhc", indices_or_sections=[1, 2])
case("array_split", "ah", indices_or_sections=4, axis=1)
call("column_stack concatenate dstack hstack stack vstack", lambda op, *xs: op(xs), "ab", "ab")
case("unravel_index", ints("b"), shape=(3, 4))
case("scatter_update", "bc", Array("21", lambda _: [[2], [0]], "int32"), "2c")
call("scatter_update", lambda op, *xs: op(*xs, reduction="mul"), "bc", ints("d1", 4), "dc")
call("slice_update", lambda op, x, y: op(x, [1, 0], y), "hb", "ad")

# A dimension as an argument

call("empty ones zeros", lambda op, x: op(ops.shape(x)), "ab")
call("full", lambda op, x: op(ops.shape(x), 2.0), "ab")
call("broadcast_to", lambda op, x, y: op(x, ops.shape(y)), "b", "ab")
call("reshape", lambda op, x: op(x, (size(x, 1), -1)), "abc")
call("arange bartlett blackman hamming hanning identity", lambda op, x: op(size(x)), "b")
call("kaiser", lambda op, x: op(size(x), 2.0), "b")
call("eye tri", lambda op, x: op(*ops.shape(x)), "bc")
call("eye tri", lambda op, x: op(*ops.shape(x), k=-2), "bc")
call("tri tril triu", lambda op, x: op(5 if op is ops.tri else x, k=size(x) - 3), "ah")
call("geomspace linspace logspace", lambda op, x, y: op(x, y, 4), "a", "a")
call("geomspace linspace logspace", lambda op, x: op(1.0, 2.0, size(x)), "b")
call("linspace", lambda op, x: op(1.0, 2.0, size(x), endpoint=False, retstep=True), "b")
call("repeat roll", lambda op, x: op(x, size(x), axis=1), "ab")
call("tile", lambda op, x: op(x, (1, size(x))), "ab")
call("pad", lambda op, x: op(x, ((0, 0), (0, size(x)))), "ab")
call("slice", lambda op, x: op(x, (0, 1), (size(x), 2)), "ab")
call("scatter", lambda op, i, x, y: op(i, x, ops.shape(y)), ints("d1", 4), "dc", "bc")
call("unravel_index", lambda op, i, x: op(i, ops.shape(x)), ints("d"), "ab")
call("one_hot multi_hot", lambda op, i, x: op(i, size(x)), ints("ab"), "h")
call("top_k", lambda op, x: op(x, size(x)), "ab")

# Control flow

call("cond", lambda op, x: op(x[0, 0] > 0.5, lambda: x + 1, lambda: x * 2), "ab")
call("switch", lambda op, i, x: op(i, [ops.sin, ops.cos], x), ints("", 2), "ab")
call("fori_loop", lambda op, x: op(0, size(x), lambda _, y: y * x, x), "ab")
call("while_loop", lambda op, x: op(lambda i, _: i < 3, lambda i, y: (i + 1, y * x), (0, x)), "ab")
call("map vectorized_map", lambda op, x: op(ops.cumsum, x), "ab")
call("scan", lambda op, x: op(lambda c, y: (c + y, c * y), x[0], x, reverse=True), "ba")
call("scan", lambda op, x, y: op(lambda c, p: (c + p[0], c * p[1]), x[0], (x, y)), "ba", "ba")
call("associative_scan", lambda op, x: op(ops.add, x), "Fa")
call(
    "associative_scan",
    lambda op, x, y: op(lambda p, q: (p[0] * q[0], p[1] * q[0] + q[1]), (x, y), True, 1),
    "ab",
    "ab",
)
call("custom_gradient", lambda op, x: op(lambda y: (y * y, lambda g: g))(x), "ab")
call("grad", lambda op, x: op(lambda y: ops.sum(y**3))(x), "ab")
call("jvp", lambda op, x, t: op(ops.sin, (x,), (t,)), "ab", "ab")

# Linear algebra

case("cholesky det inv logdet slogdet", definite("abb"))
case("cholesky cholesky_inverse lu_factor", definite("bb"))
case("matrix_power", definite("abb"), n=-2)
case("matrix_rank pinv", "abc")
call("eig eigh", lambda op, x: ops.sort(ops.abs(op(x)[0])), definite("bb"))
call("qr svd", lambda op, x: [ops.abs(y) for y in op(x)], definite("abb"), tolerance=1e-3)
case("svd", "abc", compute_uv=False)
case("solve solve_triangular", definite("abb"), "abc")
case("solve solve_triangular", definite("bb"), "b")
case("lstsq", "hb", "hc")
case("lstsq", "Fa", "6", rcond=1e-3)
case("norm", "ab")
for _ord in (1, 2, "nuc"):
    case("norm", "abc", ord=_ord, axis=(0, 2), keepdims=True)
case("dot matmul", "abc", "cd")
case("dot matmul inner", "abc", "c")
case("inner kron outer vdot", "ab", "ab")
case("inner", "ab", "")
case("tensordot", "abc", "bcd")
case("cross", "aC", "aC")  # The length of the vectors sets the rank of the result.
call("cross", lambda op, x, y: op(x, y[:2], axis=0), "Ca", "Ca")
call("einsum", lambda op, *xs: op("abc,cde->abde", *xs), "abc", "cde")
call("einsum", lambda op, *xs: op("abcd,aecd->acbe", *xs), "abcd", "aecd")
case("cdist", "abc", "adc")
case("cdist", "bC", "d3")

# Signals

call("fft fft2 ifft2 irfft", lambda op, *xs: op(xs), "ab", "ab")
call("fft fft2 ifft2 irfft", lambda op, *xs: op(xs), "aF", "a6")
case("rfft", "ah")
case("rfft", "ah", fft_length=8)
case("extract_sequences", "ah", sequence_length=4, sequence_stride=2)
case("stft", "ah", sequence_length=4, sequence_stride=2, fft_length=8)
call("stft", lambda op, x, window: op(x, 4, 2, 8, window, False), "ah", "4")
call("istft", lambda op, *xs: op(xs, 4, 2, 8), "ac5", "ac5")
call("istft", lambda op, x, y, window: op((x, y), 4, 2, 8, 5, window), "ac5", "ac5", "4")

# Neural networks

case("average_pool max_pool", "ahwc", pool_size=3, strides=2, padding="same")
case("average_pool max_pool", "ach", pool_size=2, **FIRST)
case("adaptive_average_pool adaptive_max_pool", "ahwc", output_size=(4, 3))
case("adaptive_average_pool adaptive_max_pool", "ach", output_size=5, **FIRST)
case("conv depthwise_conv", "ahwc", "32cd", strides=2, padding="same")
case("conv depthwise_conv", "ach", "3cd", dilation_rate=2, **FIRST)
case("conv depthwise_conv", "ahc", "3cd", strides=2, dilation_rate=2, padding="same")
case("separable_conv", "ahwc", "32c1", "11cd", strides=2)
case("conv_transpose", "ahwc", "32dc", strides=2)
case("conv_transpose", "ahc", "3dc", strides=2, padding="same", output_padding=1)
case("depth_to_space", "abc8", block_size=2)
case("space_to_depth", "acee", block_size=2, **FIRST)
case("unfold", "achw", kernel_size=(2, 3), padding=1, stride=2)
case("fold", "a86", output_size=(3, 4), kernel_size=2)
call("batch_normalization", lambda op, x, m, v: op(x, m, v, -1, m, v), "abc", "c", "c")
call("batch_normalization", lambda op, x, m, v: op(x, m, v, 1, m, v), "abc", "b", "b")
case("layer_normalization rms_normalization", "abc")
case("layer_normalization", "abc", "c", "c")
case("layer_normalization", "abc", "b", "b", axis=1)
case("rms_normalization", "abc", "bc", axis=(1, 2))
case("binary_crossentropy categorical_crossentropy", "abc", "abc")
case("sparse_categorical_crossentropy", ints("ab", 3), "abc")
case("sparse_categorical_crossentropy", ints("ab1", 3), "abc", from_logits=True)
case("psnr", "ab", "ab", max_val=1.0)
case("psnr", "aC", "a3", max_val=1.0)
case("one_hot multi_hot", ints("ab"), num_classes=9)
call(
    "one_hot multi_hot",
    lambda op, x: ops.convert_to_tensor(op(x, 9, sparse=True), sparse=False),
    ints("ab"),
)
case("dot_product_attention", "abcd", "aecd", "aecd", is_causal=True)
case("dot_product_attention", "ab4d", "ae2d", "ae2d")
_LENGTHS = Array("a", lambda x: 2 + x, "int32")
_LABELS = Array("a2", lambda x: 1 + 2 * x, "int32")
case("ctc_loss", _LABELS, "ahb", _LENGTHS, Array("a", lambda x: 6 + 3 * x, "int32"))
for _strategy in ("greedy", "beam_search"):
    case("ctc_decode", "ahb", _LENGTHS, strategy=_strategy)

# Images

_COLOR = "image.hsv_to_rgb image.rgb_to_grayscale image.rgb_to_hsv"
case(_COLOR, "ahw3")
case(_COLOR, "3hw", **FIRST)
case("image.rgb_to_grayscale", "ahw1")
case("image.gaussian_blur image.sobel_edges", "ahwc")
case("image.gaussian_blur", "chw", kernel_size=(5, 3), **FIRST)
case("image.affine_transform", "ahwc", "a8")
_CORNERS = np.array([[0, 0], [8, 0], [0, 8], [8, 8]])
case("image.perspective_transform", "ahwc", *[Array("a42", lambda x: x + _CORNERS)] * 2)
call("image.elastic_transform", lambda op, x: op(x, 2.0, 1.0, seed=1), "ahw2", random=True)
for _mode in ("constant", "mirror", "reflect"):
    case("image.map_coordinates", "bc", signed("2h"), order=1, fill_mode=_mode)
case("image.resize", "ahwc", size=(5, 6))
case("image.resize", "chw", size=(5, 8), crop_to_aspect_ratio=True, **FIRST)
case("image.resize", "ahwc", size=(5, 8), pad_to_aspect_ratio=True)
call("image.resize", lambda op, x, y: op(x, ops.shape(y)), "ahwc", "bd")
call("image.scale_and_translate", lambda op, x, s: op(x, (5, 6), s, s, (0, 1), "linear"), "hw", "2")
case("image.crop_images", "ahwc", top_cropping=1, left_cropping=2, target_height=4, target_width=5)
case("image.pad_images", "ahwc", top_padding=1, left_padding=2, target_height=14, target_width=15)
call("image.crop_images image.pad_images", lambda op, x: op(x, 1, 2, 3, 0, **FIRST), "chw")
case("image.extract_patches", "ahwc", size=(2, 3))
case("image.extract_patches", "chw", size=3, strides=2, padding="same", **FIRST)
case("image.extract_patches image.extract_patches_3d", "abhwc", size=(2, 2, 3))
case("image.reconstruct_patches", "abc8", size=(2, 2))
case("image.reconstruct_patches", "a348", size=(2, 2), output_size=(4, 5), strides=1)
case("image.reconstruct_patches", "a348", size=(2, 2), output_size=(5, 7), padding="same")
case("image.ssim", "ahwc", "ahwc", filter_size=3)


def names() -> dict[str, Any]:
    """Every public op, without the second name that a submodule has for one."""
    found: dict[str, Any] = {}
    modules = {f"{name}.": x for name, x in vars(ops).items() if isinstance(x, type(keras))}
    for prefix, module in {"": ops, **modules}.items():
        for name, op in vars(module).items():
            if name[0] != "_" and callable(op) and found.get(name) is not op:
                found[prefix + name] = op
    return found
