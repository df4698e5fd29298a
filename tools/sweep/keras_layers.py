"""The cases of `keras.layers`. Each layer is called in training, always on its first state."""

import functools
import inspect
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from sweep.keras_inputs import Array, arrays, bools, ints, pixels, signed, words
from sweep.law import Case

CASES: dict[str, list[Callable[[Any], Case]]] = defaultdict(list)
REASONS = {
    **dict.fromkeys(("Input", "InputLayer", "InputSpec"), "it describes an input"),
    **dict.fromkeys(("Layer", "Wrapper"), "it is a base class"),
    **dict.fromkeys(("deserialize", "serialize"), "it takes no tensor"),
    **dict.fromkeys(("FlaxLayer", "JaxLayer", "TorchModuleWrapper"), "it needs another framework"),
    "TFSMLayer": "it runs a graph that was traced elsewhere",
}
FIRST = {"data_format": "channels_first"}


class Call:
    """A layer that is built for the signature of its case, as a model would build it."""

    def __init__(self, layer: Any, body: Callable[..., Any], spec: dict[str, Any]) -> None:
        self.layer, self.body, self.spec = layer, body, spec
        self.state: list[Any] | None = None

    def __call__(self, *inputs: Any) -> Any:
        result = self.body(functools.partial(self.layer, training=True), *inputs)
        updated = [v for v in self.layer.non_trainable_weights if "float" in v.dtype]
        return result, [tf.convert_to_tensor(v) for v in updated]

    def reset(self) -> None:
        if self.state is None:
            inputs = [tf.constant(x) for x in self.spec["inputs"](0)]
            shapes = [
                [n if axis in self.spec["known"][i] else None for axis, n in enumerate(x.shape)]
                for i, x in enumerate(inputs)
            ]
            try:
                self.body(
                    self.layer, *map(keras.KerasTensor, shapes, [x.dtype.name for x in inputs])
                )
            except Exception:  # noqa: BLE001 - if it matters, the traces fail too.
                self(*inputs)
            self.state = [v.numpy() for v in self.layer.variables]
        for variable, value in zip(self.layer.variables, self.state, strict=True):
            variable.assign(value)
        if hasattr(self.layer, "reset_dropout_mask"):  # A cell keeps its masks until then.
            self.layer.reset_dropout_mask()


def call(names: str, body: Callable[..., Any], *inputs: Array | str, **kwargs: Any) -> None:
    """An argument that is a `partial` is made anew for each layer."""

    def make(cls: Any) -> Case:
        keras.utils.set_random_seed(0)
        made = {k: v() if isinstance(v, functools.partial) else v for k, v in kwargs.items()}
        layer: Any = cls(**made) if inspect.isclass(cls) else layers.Lambda(cls, arguments=made)
        for inner in layer._flatten_layers():
            if isinstance(inner, layers.Equalization):
                inner.bins = 4  # Its graph has several ops for each bin.
        function = Call(layer, body, arrays(*inputs))
        seeded = any("seed" in v.path for v in layer.variables) or "dropout" in kwargs
        # These draw for the chosen layer eagerly, and for every layer in a trace: any pixel goes.
        tolerance = 255 if cls.__name__ in ("AugMix", "RandAugment") else 1e-3
        return Case(
            function, **function.spec, reset=function.reset, random=seeded, tolerance=tolerance
        )

    for name in names.split():
        CASES[name].append(make)


def case(names: str, *inputs: Array | str, **kwargs: Any) -> None:
    call(names, lambda layer, *xs: layer(list(xs) if xs[1:] else xs[0]), *inputs, **kwargs)


def new(name: str, *args: Any, **kwargs: Any) -> Any:
    return functools.partial(getattr(layers, name), *args, **kwargs)


# Core

case("ActivityRegularization ELU Identity LeakyReLU Masking ReLU Softmax", signed("abc"))
call("Softmax", lambda layer, x, mask: layer(x, mask=mask), "abc", bools("abc"), axis=(1, 2))
case("Activation", "ab", activation="gelu")
case("PReLU", signed("abC"), shared_axes=[1])
case("Dense TernaryDense", "abC", units=4)
case("EinsumDense", "abC", equation="abc,cde->abde", output_shape=(None, 2, 4), bias_axes="e")
case("Embedding ReversibleEmbedding", ints("ab"), input_dim=9, output_dim=4, mask_zero=True)
case("Lambda", "ab", function=keras.ops.cumsum)
_MERGE = "Add Average Concatenate Maximum Minimum Multiply Subtract"
case(f"{_MERGE} {_MERGE.lower()}", "abc", "abc")
case("Add Multiply", "abc", "ac")
case("Dot dot", "abc", "adc", axes=2)
case("Dot", "abc", "ab", axes=1, normalize=True)

# Normalization and regularization

case("BatchNormalization LayerNormalization RMSNormalization UnitNormalization", "abC")
case("BatchNormalization LayerNormalization UnitNormalization", "aCb", axis=1)
case("BatchNormalization", "abC", renorm=True)
call("BatchNormalization", lambda layer, x, mask: layer(x, mask=mask), "abC", bools("ab"))
case("GroupNormalization", "abcF", groups=2)
case("GroupNormalization", "aFb", groups=3, axis=1)
case("SpectralNormalization", "abC", layer=new("Dense", 4))
case("AlphaDropout Dropout GaussianDropout SpatialDropout1D", "abc", rate=0.5)
case("AlphaDropout Dropout", "abc", rate=0.5, noise_shape=(None, 1, None))
case("GaussianNoise", "ab", stddev=1.0)

# Convolution, pooling and reshaping

for _n, _space in enumerate(("h", "hw", "bhw"), 1):
    _last, _first = f"a{_space}", f"ac{_space}"
    _convs = f"Conv{_n}D Convolution{_n}D Conv{_n}DTranspose Convolution{_n}DTranspose"
    case(_convs, f"{_last}C", filters=2, kernel_size=3, strides=2, padding="same")
    case(f"Conv{_n}D", f"{_last}F", filters=4, kernel_size=2, groups=2)
    case(f"Conv{_n}D", f"aC{_space}", filters=2, kernel_size=2, dilation_rate=2, **FIRST)
    case(f"Conv{_n}DTranspose", f"{_last}C", filters=2, kernel_size=3, strides=2, output_padding=1)
    _pools = [f"{kind}{_n}D" for kind in ("AveragePooling", "AvgPool", "MaxPool", "MaxPooling")]
    case(" ".join(_pools), f"{_last}c", pool_size=2, padding="same")
    case(" ".join(f"Global{pool}" for pool in _pools), _first, keepdims=True, **FIRST)
    case(f"AdaptiveAveragePooling{_n}D AdaptiveMaxPooling{_n}D", f"{_last}c", output_size=3)
    case(f"Cropping{_n}D", f"{_last}c", cropping=1)
    case(f"UpSampling{_n}D ZeroPadding{_n}D Flatten", f"{_last}c")
    case(f"ConvLSTM{_n}D", f"ad{_space}C", filters=2, kernel_size=2)
    if _n < 3:
        case(f"DepthwiseConv{_n}D", f"{_last}C", kernel_size=3, strides=2, depth_multiplier=2)
        _separable = f"SeparableConv{_n}D SeparableConvolution{_n}D"
        case(_separable, f"{_last}C", filters=2, kernel_size=3, dilation_rate=2)
    if _n > 1:
        case(f"UpSampling{_n}D ZeroPadding{_n}D Cropping{_n}D Flatten", _first, **FIRST)
        case(f"SpatialDropout{_n}D", _first, rate=0.5, **FIRST)
case("Conv1D", "ahC", filters=2, kernel_size=3, padding="causal")
case("ConvLSTM1D", "adFC", filters=2, kernel_size=2, padding="same", return_sequences=True)
call("GlobalAveragePooling1D", lambda layer, x, mask: layer(x, mask=mask), "ahc", bools("ah"))
case("UpSampling2D", "ahwc", interpolation="bilinear")
case("Permute", "abc", dims=(2, 1))
case("RepeatVector", "ab", n=3)
case("Reshape", "abe", target_shape=(-1, 2))

# Attention and recurrence

case("Attention AdditiveAttention", "abC", "adC")
call(
    "Attention", lambda layer, *xs: layer(list(xs), use_causal_mask=True), "abc", "abc", dropout=0.5
)
_HEADS: dict[str, dict[str, int]] = {
    "MultiHeadAttention": {"num_heads": 2, "key_dim": 4},
    "GroupQueryAttention GroupedQueryAttention": {
        "head_dim": 2,
        "num_query_heads": 4,
        "num_key_value_heads": 2,
    },
}
for _name, _heads in _HEADS.items():
    call(_name, lambda layer, x: layer(x, x, use_causal_mask=True), "abC", **_heads)
    call(_name, lambda layer, x: layer(x, x), "abC", sliding_window=2, **_heads)
    call(
        _name,
        lambda layer, x, y, mask: layer(x, y, attention_mask=mask, return_attention_scores=True),
        "abC",
        "adF",
        bools("abd"),
        **_heads,
    )
case("GRU LSTM SimpleRNN", "abC", units=4, dropout=0.5, return_sequences=True)
call(
    "GRU LSTM SimpleRNN",
    lambda layer, x, mask: layer(x, mask=mask),
    "abC",
    bools("ab"),
    units=4,
    go_backwards=True,
    return_state=True,
)
case("RNN", "abC", cell=new("GRUCell", 4))
case("Bidirectional", "abC", layer=new("LSTM", 4, return_sequences=True))
call("GRUCell SimpleRNNCell", lambda cell, x, h: cell(x, [h]), "aC", "aF", units=6, dropout=0.5)
call("LSTMCell", lambda cell, x, h: cell(x, [h, h]), "aC", "aF", units=6, dropout=0.5)
call(
    "StackedRNNCells",
    lambda cell, x, h: cell(x, [h, h]),
    "aC",
    "aF",
    cells=functools.partial(lambda: [layers.GRUCell(6), layers.SimpleRNNCell(6)]),
)
for _inner in (new("Dense", 2), new("Dropout", 0.5), new("BatchNormalization")):
    case("TimeDistributed", "abC", layer=_inner)
case("TimeDistributed", "abhwC", layer=new("Conv2D", 2, 3))
case("TimeDistributed", "abhC", layer=new("SimpleRNN", 2))
# From Keras 3.14, stock is right only for as many steps as rows.
case("TimeDistributed", "aaC", layer=new("Dense", 2))
case("TimeDistributed", "aahC", layer=new("LSTM", 2))

# Preprocessing

for _mode in ("multi_hot", "one_hot", "count"):
    case("CategoryEncoding", ints("ab"), num_tokens=9, output_mode=_mode)
for _mode in ("int", "multi_hot", "count"):
    case("Discretization", "ab", bin_boundaries=[0.3, 0.6], output_mode=_mode)
    case("Hashing", ints("ab"), num_bins=4, output_mode=_mode)
    case("IntegerLookup", ints("ab"), vocabulary=[1, 2, 5], output_mode=_mode)
    case("StringLookup", words("ab"), vocabulary=["a", "d"], output_mode=_mode)
    case("TextVectorization", words("b"), vocabulary=["a", "c"], output_mode=_mode)
case("HashedCrossing", ints("b"), ints("b"), num_bins=4)
case("HashedCrossing", ints("b"), ints("b"), num_bins=4, output_mode="one_hot")
case("Normalization", "abC", mean=[1, 2, 3], variance=[1, 2, 3])
case("Rescaling", "abc", scale=2.0, offset=1.0)
case(
    "Pipeline", "ahwc", layers=functools.partial(lambda: [layers.Rescaling(2), layers.RandomFlip()])
)
case("MelSpectrogram", "ah", fft_length=8, sequence_stride=2, num_mel_bins=3)
for _padding in ("valid", "same"):
    case("STFTSpectrogram", "ahC", frame_length=4, frame_step=2, padding=_padding)

_CROPS = "CenterCrop RandomCrop Resizing"
# Each with whether it also takes boxes.
_IMAGES: list[tuple[str, dict[str, Any], bool]] = [
    ("AutoContrast Equalization RandomErasing RandomFlip RandomGaussianBlur", {}, True),
    ("MixUp Mosaic RandomInvert RandomPerspective", {}, True),
    ("CutMix RandomElasticTransform RandomGrayscale", {}, False),
    ("ContrastLimitedAdaptiveHistogramEqualization", {"tile_grid_size": (2, 3)}, False),
    (_CROPS, {"height": 5, "width": 6}, True),
    (_CROPS, {"height": 10, "width": 8}, True),  # Higher than the first images.
    ("Resizing", {"height": 5, "width": 8, "crop_to_aspect_ratio": True}, True),
    ("Resizing", {"height": 5, "width": 8, "pad_to_aspect_ratio": True}, True),
    ("RandomBrightness RandomColorDegeneration RandomContrast RandomHue", {"factor": 0.5}, False),
    ("RandomSaturation RandomSharpness", {"factor": 0.5}, False),
    ("RandomRotation", {"factor": 0.5}, True),
    ("RandomPosterization", {"factor": 3}, False),
    ("RandomColorJitter", {"brightness_factor": 0.3, "contrast_factor": 0.3}, False),
    ("RandomShear", {"x_factor": 0.3, "y_factor": 0.2}, True),
    ("RandomTranslation RandomZoom", {"height_factor": 0.3, "width_factor": 0.2}, True),
    ("Solarization", {"addition_factor": 0.3, "threshold_factor": 0.3}, False),
]
# The time to compile a crop can grow with its size.
case("CenterCrop", pixels("8nn3"), height=96, width=96)
case("AugMix", pixels("ahw3"), num_chains=1, chain_depth=1)
case("RandAugment", pixels("ahw3"), num_ops=1)
_BOXES = Array("ad4", lambda x: 4 * x + np.array([0, 0, 4, 4]))


def _with_boxes(layer: Any, images: Any, boxes: Any, labels: Any) -> Any:
    return layer({"images": images, "bounding_boxes": {"boxes": boxes, "labels": labels}})


for _names, _kwargs, _takes_boxes in _IMAGES:
    case(_names, pixels("ahw3"), **_kwargs)
    case(_names, pixels("Chw"), **_kwargs, **FIRST)
    if _takes_boxes:
        _kwargs = {**_kwargs, "bounding_box_format": "xyxy"}
        call(_names, _with_boxes, pixels("ahwC"), _BOXES, "ad", **_kwargs)
call(
    "MaxNumBoundingBoxes",
    _with_boxes,
    "ahwC",
    _BOXES,
    "ad",
    max_number=3,
    bounding_box_format="xyxy",
)
call(
    "CutMix Mosaic",
    lambda layer, x, y, masks: layer({"images": x, "labels": y, "segmentation_masks": masks}),
    pixels("ahwC"),
    "ab",
    "ahwC",
)


def names() -> dict[str, Any]:
    return {name: x for name, x in vars(layers).items() if name[0] != "_" and callable(x)}
