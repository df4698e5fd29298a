"""The layers that are known to compute each row of a batch by itself."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from keras.src import tree

# Keras's own classes, by name. Any other `call`, in a subclass too, is free to
# mix rows. Layers that mix them only in training change state as they do so.
_CONTAINERS = re.compile(
    r"Bidirectional|ConvLSTM[123]D|Functional|GRU|LSTM|RNN|Sequential|SimpleRNN"
    r"|StackedRNNCells|TimeDistributed"
)
_LEAVES = re.compile(
    r"(ConvLSTM|GRU|LSTM|SimpleRNN)Cell"
    r"|(Depthwise|Separable)?Conv[123]D(Transpose)?"
    r"|(Global)?(Average|Max)Pooling[123]D"
    r"|(Cropping|SpatialDropout|UpSampling|ZeroPadding)[123]D"
    r"|(Batch|Group|Layer|RMS|Unit)Normalization"
    r"|(Additive|GroupedQuery|MultiHead)?Attention"
    r"|Add|Average|Concatenate|Maximum|Minimum|Multiply|Subtract"
    r"|Activation|ELU|LeakyReLU|PReLU|ReLU|Softmax"
    r"|Dense|Dropout|Embedding|GaussianDropout|GaussianNoise|Rescaling"
    r"|Flatten|Identity|InputLayer|Masking|Permute|RepeatVector|Reshape"
    r"|Any|NotEqual"  # The ops that make a mask in a Functional model.
)


def _is_from_keras(x: Any, package: str = "") -> bool:
    return getattr(x, "__module__", "").startswith(f"keras.src.{package}")


def _leaves_rows_apart(operation: Any) -> bool:
    """Whether no argument of a class that is listed above can mix the rows."""
    for name in ("activation", "recurrent_activation"):
        function = getattr(operation, name, None)
        if function is None or _is_from_keras(function, "activations"):
            continue
        if not is_row_wise(function):  # It can be a layer.
            return False
    if hasattr(operation, "newshape"):
        return False  # Unlike the layer of its name, the op shapes the rows.
    if getattr(operation, "target_shape", None) == ():
        return False  # The last axis would be that of the rows.
    # Without a rank, of the negative axes only the last is certain.
    axes = [
        getattr(operation, name, -1) for name in ("axis", "_attention_axes")
    ]
    return all(x is not None and (x > 0 or x == -1) for x in tree.flatten(axes))


def _takes_constants(model: Any) -> bool:
    """An array that is passed to one of its layers can have rows of its own."""
    nodes = [node for level in model._nodes_by_depth.values() for node in level]
    arguments = [(n.arguments.args, n.arguments.kwargs) for n in nodes]
    return any(
        isinstance(x, np.ndarray) or hasattr(x, "numpy")
        for x in tree.flatten(arguments)
    )


def is_row_wise(operation: Any) -> bool:
    """Whether two batches give, when joined, what they give one by one."""
    kind = type(operation)
    if not _is_from_keras(kind) or "call" in vars(operation):
        return False
    if not _leaves_rows_apart(operation):
        return False
    if not _CONTAINERS.fullmatch(kind.__name__):
        return bool(_LEAVES.fullmatch(kind.__name__))
    if kind.__name__ == "Functional":
        parts = operation.operations
        return not _takes_constants(operation) and all(map(is_row_wise, parts))
    parts = operation._flatten_layers(include_self=False, recursive=False)
    return all(map(is_row_wise, parts))
