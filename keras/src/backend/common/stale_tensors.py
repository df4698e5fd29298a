"""Tells a tensor that is left over from another trace."""

from __future__ import annotations

from typing import Any

from keras.src.backend.common import dimensions
from keras.src.utils.module_utils import tensorflow as tf


def is_stale(tensors: Any) -> bool:
    """Whether `tensors` are of a graph that the running code cannot read."""
    x = tensors[0] if isinstance(tensors, list) and tensors else tensors
    if not dimensions.is_symbolic(x):
        return False
    if tf.executing_eagerly():
        return True
    graph = tf.compat.v1.get_default_graph()
    while graph is not None:
        # A gradient reads the graph of its forward pass, though that is over.
        is_gradient = hasattr(graph, "_forward_graph") or getattr(
            graph, "name", ""
        ).startswith("__backward")
        if graph is x.graph or is_gradient:
            return False
        graph = getattr(graph, "outer_graph", None)
    return True
