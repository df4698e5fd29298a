"""Lets a layer use its weights as they are now, and not a copy of them.

A copy misses a checkpoint's restore, and a traced function keeps the one that
it was traced with.
"""

from __future__ import annotations

import contextlib
from typing import Any
from typing import ContextManager

import numpy as np
import tensorflow.compat.v2 as tf

# isort: off
from tensorflow.python.saved_model import save_context


def _leaves_the_process() -> bool:
    """Whether the graph being traced is a SavedModel's or a dataset's."""
    graph = tf.compat.v1.get_default_graph()
    while graph is not None:
        if getattr(graph, "name", "").startswith(("Dataset_", "tf_data_")):
            return True
        graph = getattr(graph, "outer_graph", None)
    return bool(save_context.in_save_context())


def scope() -> ContextManager[None]:
    """A block to read weights in.

    A graph that may be stored or sent away gets constants, so that it needs no
    variable.
    """
    frozen = not tf.executing_eagerly() and _leaves_the_process()
    return tf.init_scope() if frozen else contextlib.nullcontext()


def read(variable: Any) -> Any:
    """The value of a `tf.Variable`."""
    with scope():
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

    A value that is assigned to the attribute takes its place.
    """

    def __init__(self, weight: str) -> None:
        self._weight = weight

    def __get__(self, layer: Any, owner: Any = None) -> Any:
        if layer is None:
            return self
        weight = getattr(layer, self._weight)
        with scope():
            # Of the ways to reshape, this is by far the quickest eagerly.
            shape = np.array(tuple(layer._broadcast_shape), "int32")
            value = tf.raw_ops.Reshape(tensor=weight.value(), shape=shape)
            dtype = layer.compute_dtype
            return value if value.dtype.name == dtype else tf.cast(value, dtype)
