"""Lets the replicas of a process meet in the middle of a model's step."""

from __future__ import annotations

import threading
from typing import Any
from typing import Callable

import tensorflow as tf


def can_meet() -> bool:
    """False outside a replica, and in its nested functions and control flow."""
    graph = getattr(threading.current_thread(), "graph", None)
    return graph is tf.compat.v1.get_default_graph()


def meet(model: Any, merge: Callable[[Any, Any], Any], value: Any) -> Any:
    """A `merge_call` after which the layers hold this replica's tensors again.

    Replicas take turns on the same Python objects. While this one waits, the
    next calls the model, and replaces its `losses` and whatever else `call` has
    left on a layer for `compute_loss` to pick up.
    """
    kept = [
        (vars(layer), name, held, _items(held))
        for layer in model._flatten_layers()
        for name, held in vars(layer).items()
        if name == "_losses" or _holds_tensors(held)
    ]
    result = tf.distribute.get_replica_context().merge_call(merge, (value,))
    for attributes, name, held, items in kept:
        attributes[name] = held
        if isinstance(held, list):
            held[:] = items
        elif isinstance(held, dict):
            held.clear()
            held.update(items)
    return result


def _items(held: Any) -> Any:
    if isinstance(held, dict):
        return dict(held)
    return list(held) if isinstance(held, list) else None


def _holds_tensors(held: Any) -> bool:
    if isinstance(held, dict):
        return any(map(_holds_tensors, held.values()))
    if isinstance(held, (list, tuple)):
        return any(map(_holds_tensors, held))
    return isinstance(held, (tf.Tensor, tf.RaggedTensor, tf.SparseTensor))
