"""Lets a layer use its weights as they are now, and not a copy of them.

A copy misses `set_weights` and a checkpoint's restore, and a traced function
keeps the one that it was traced with. But a function that reads a variable can
be saved only along with it, so some graphs have to get constants.
"""

from __future__ import annotations

import contextlib
from typing import Any
from typing import Iterator

import numpy as np

from keras.src.backend import config
from keras.src.backend.common import AutocastScope
from keras.src.backend.common import global_state
from keras.src.backend.common.stateless_scope import get_stateless_scope
from keras.src.utils.module_utils import tensorflow as tf

# How the names of graphs begin.
_DATASETS = "Dataset_", "tf_data_"
_STEPS = "one_step_on_data", "multi_step_on_"


def _graphs() -> Iterator[Any]:
    graph = tf.compat.v1.get_default_graph()
    while graph is not None:
        yield graph
        graph = getattr(graph, "outer_graph", None)


def _is_within(names: tuple[str, ...]) -> bool:
    return any(getattr(g, "name", "").startswith(names) for g in _graphs())


def _leaves_the_process() -> bool:
    """Whether the graph being traced is a SavedModel's or a dataset's."""
    from tensorflow.python.saved_model import save_context

    return _is_within(_DATASETS) or save_context.in_save_context()


def _is_beside_other_weights(layer: Any) -> bool:
    """Whether a model is being called that cannot be saved untracked anyway."""
    call = global_state.get_global_attribute("current_call_ctx")
    parts = call.entry_layer._flatten_layers() if call else []
    return any(part is layer for part in parts) and any(
        part._trainable_variables or part._non_trainable_variables
        for part in parts
        if not hasattr(part, "adapt_mean")
    )


def read(variable: Any) -> Any:
    """The IDF weights. Their layer has to be tracked anyway, for its table."""
    frozen = not tf.executing_eagerly() and _leaves_the_process()
    with tf.init_scope() if frozen else contextlib.nullcontext():
        return variable.value()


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
        if config.backend() != "tensorflow":
            raise AttributeError("The layer has not been built.")
        return self.read(layer, frozen=not tf.executing_eagerly())

    def read(self, layer: Any, frozen: bool) -> Any:
        weight, scope = getattr(layer, self._weight), get_stateless_scope()
        mapped = scope and scope.get_current_value(weight) is not None
        # A graph that builds or adapts the layer has yet to assign the weight.
        if frozen and (
            mapped
            or "_adapted_in" not in vars(layer)
            or layer._adapted_in in _graphs()
        ):
            frozen = False
        lifted = tf.init_scope() if frozen else contextlib.nullcontext()
        with lifted, AutocastScope(None):
            # Of the ways to reshape, this is by far the quickest eagerly.
            shape = np.array(tuple(layer._broadcast_shape), "int32")
            value = tf.raw_ops.Reshape(tensor=weight.value, shape=shape)
            dtype = layer.compute_dtype
            return value if value.dtype.name == dtype else tf.cast(value, dtype)


def drop_copies(layer: Any) -> None:
    """Uncovers the `Statistic`s of a layer whose weights have been set."""
    if config.backend() == "tensorflow":
        for name in ("mean", "variance"):
            vars(layer).pop(name, None)
        eager = tf.executing_eagerly()
        vars(layer)["_adapted_in"] = None if eager else next(_graphs())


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
        return statistic.read(layer, frozen=False)
    return getattr(layer, name)
