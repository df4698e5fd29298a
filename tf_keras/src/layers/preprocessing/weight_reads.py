"""Lets a layer use its weights as they are now, and not a copy of them.

A copy misses a checkpoint's restore, and a traced function keeps the one that
it was traced with. But a function that reads a variable can be saved only along
with it, so some graphs have to get constants.
"""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
import tensorflow.compat.v2 as tf
from tf_keras.src.engine import base_layer_utils

# isort: off
from tensorflow.python.saved_model import save_context

# How the names of graphs begin.
_DATASETS = "Dataset_", "tf_data_"
_STEPS = "train_function", "test_function", "predict_function"


def _is_within(names: tuple[str, ...]) -> bool:
    graph = tf.compat.v1.get_default_graph()
    while graph is not None:
        if getattr(graph, "name", "").startswith(names):
            return True
        graph = getattr(graph, "outer_graph", None)
    return False


def _leaves_the_process() -> bool:
    """Whether the graph being traced is a SavedModel's or a dataset's."""
    return _is_within(_DATASETS) or save_context.in_save_context()


def _is_beside_other_weights(layer: Any) -> bool:
    """Whether a model is being called that cannot be saved untracked anyway."""
    entry = base_layer_utils.call_context()._state.get("entry_layer")
    parts = [] if entry is None else list(entry._flatten_layers())
    return any(part is layer for part in parts) and any(
        part._trainable_weights or part._non_trainable_weights
        for part in parts
        if not hasattr(part, "adapt_mean")
    )


def read(variable: Any) -> Any:
    """The IDF weights. Their layer has to be tracked anyway, for its table."""
    frozen = not tf.executing_eagerly() and _leaves_the_process()
    with tf.init_scope() if frozen else contextlib.nullcontext():
        return variable.value()


def summary_of(layer: Any) -> bytes:
    """What a `Discretization` has adapted to. Empty if that cannot be read."""
    if not hasattr(layer, "summary"):
        return b""
    with tf.init_scope():
        eager = tf.executing_eagerly()
        return layer.summary.numpy().tobytes() if eager else b""


class Statistic:
    """A weight of `Normalization`, in the shape and dtype that `call` needs.

    It is a constant, which a traced function may give to NumPy. A value that is
    assigned to the attribute takes its place.
    """

    def __init__(self, weight: str) -> None:
        self._weight = weight

    def __get__(self, layer: Any, owner: Any = None) -> Any:
        if layer is None:
            return self
        eager = tf.executing_eagerly()
        with contextlib.nullcontext() if eager else tf.init_scope():
            return self.read(layer)

    def read(self, layer: Any) -> Any:
        weight = getattr(layer, self._weight)
        # Of the ways to reshape, this is by far the quickest eagerly.
        shape = np.array(tuple(layer._broadcast_shape), "int32")
        value = tf.raw_ops.Reshape(tensor=weight.value(), shape=shape)
        dtype = layer.compute_dtype
        return value if value.dtype.name == dtype else tf.cast(value, dtype)


def for_call(layer: Any, name: str) -> Any:
    """The statistic `name`, which a graph reads anew if that does no harm."""
    statistic = getattr(type(layer), name)
    if (
        name not in vars(layer)
        and isinstance(statistic, Statistic)
        and not tf.executing_eagerly()
        and not _leaves_the_process()
        and (_is_within(_STEPS) or _is_beside_other_weights(layer))
    ):
        return statistic.read(layer)
    return getattr(layer, name)
