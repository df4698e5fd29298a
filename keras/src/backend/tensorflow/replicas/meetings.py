"""Lets the replicas of a process meet in the middle of a model's step."""

from __future__ import annotations

import collections
import contextlib
import itertools
import sys
import warnings
from typing import Any
from typing import Callable
from typing import Iterator

import tensorflow as tf

from keras.src import tree
from keras.src.backend.tensorflow import internals
from keras.src.backend.tensorflow.replicas import context

_FEATURE = internals.Feature(
    "weigh each replica's loss by its part of the batch", "ReplicaThread"
)
_TENSORS = (tf.Tensor, tf.RaggedTensor, tf.SparseTensor)
_EAGER_SEARCH = 1000  # Items of one attribute, nearest to the top first.


def can_meet() -> bool:
    """False outside a replica, and in its nested functions and control flow."""
    thread = internals.replica_thread(_FEATURE)
    return bool(thread) and thread.graph is tf.compat.v1.get_default_graph()


def index() -> int:
    """This replica's place among those of its process, where `can_meet`."""
    return internals.replica_thread(_FEATURE).replica_id


def can_be_noticed(model: Any, training: bool = False) -> bool:
    """Whether a step runs code of the user's after it has computed the loss.

    What follows the optimizer does not count: the replicas meet there anyway.
    """
    step = "train_step" if training else "test_step"
    if context.overrides(model, step, "compute_loss"):
        return True
    if training and model.trainable_weights:
        return False
    if context.overrides(model, "compute_metrics"):
        return True
    compiled = model._compile_metrics
    if compiled is None:
        return False
    given = compiled._user_metrics, compiled._user_weighted_metrics
    return not all(map(is_builtin, tree.flatten(given)))


def is_builtin(metric: Any) -> bool:
    if metric is None or isinstance(metric, str):
        return True
    module = getattr(metric, "__module__", None) or ""
    own = module.startswith(("keras.src.metrics.", "keras.src.losses."))
    return own and is_builtin(getattr(metric, "_fn", None))


@contextlib.contextmanager
def kept_state(root: Any, only_losses: bool = False) -> Iterator[None]:
    """Gives the layers under `root` this replica's tensors again on exit.

    Replicas take turns on the same Python objects. While this one waits, the
    next calls the model, and replaces its `losses` and whatever else `call` has
    left on a layer for `compute_loss` to pick up.
    """
    kept = [
        (vars(layer), name, vars(layer)[name], _items(vars(layer)[name]))
        for layer in root._flatten_layers()
        for name in (["_losses"] if only_losses else vars(layer))
        if name == "_losses" or _holds_tensors(vars(layer)[name])
    ]
    yield
    for attributes, name, held, items in kept:
        attributes[name] = held
        _put_back(held, items)


def meet(model: Any, merge: Callable[[Any, Any], Any], value: Any) -> Any:
    """A `merge_call` that leaves the layers of `model` as they were."""
    with kept_state(model):
        if not tf.executing_eagerly():
            return _watched_merge_call(merge, value)
        return tf.distribute.get_replica_context().merge_call(merge, (value,))


def _watched_merge_call(merge: Callable[[Any, Any], Any], value: Any) -> Any:
    """Warns if the first replica goes on with a tensor of another's.

    Only one replica adds ops at a time, so their order tells whose they are.
    """
    graph = tf.compat.v1.get_default_graph()
    marks = [len(graph.get_operations())]  # Where this replica stopped.

    def marking(strategy: Any, value: Any) -> Any:
        marks.append(len(graph.get_operations()))
        result = merge(strategy, value)
        marks.append(len(graph.get_operations()))
        return result, lambda: marks

    # It is the first replica's function that runs, so these are its marks.
    replica = tf.distribute.get_replica_context()
    result, get_marks = replica.merge_call(marking, (value,))
    if index() == 1:
        stopped, met, resumed = get_marks()
        ops = graph.get_operations()
        # A placeholder captures something that all replicas share.
        foreign = {op for op in ops[stopped:met] if op.type != "Placeholder"}
        if any(x.op in foreign for op in ops[resumed:] for x in op.inputs):
            warnings.warn(
                "After `compute_loss`, a replica uses a tensor that another "
                "replica computed, so its results are wrong. The replicas wait "
                "for each other there to count the terms of the loss, and "
                "overwrite what `call` has left in a global, a closure or an "
                "object that is not a layer. Keep that tensor in an attribute "
                "of a layer, or read it before calling `compute_loss`.",
                stacklevel=2,
            )
    return result


def _items(held: Any) -> Any:
    if isinstance(held, dict):
        return dict(held)
    return list(held) if isinstance(held, list) else None


def _put_back(held: Any, items: Any) -> None:
    """Writes only what has changed: a built layer refuses weights anew."""
    if isinstance(held, dict):
        for key in held.keys() - items.keys():
            del held[key]
        for key, item in items.items():
            if key not in held or held[key] is not item:
                held[key] = item
    elif isinstance(held, list) and [*map(id, held)] != [*map(id, items)]:
        held[:] = items


def _holds_tensors(held: Any) -> bool:
    """Searches containers, which may be deep, huge or contain themselves."""
    pending: Any = collections.deque([(held,)])
    seen = set()
    # A trace searches once, but an eager step every time.
    left = _EAGER_SEARCH if tf.executing_eagerly() else sys.maxsize
    while pending and left:
        for item in itertools.islice(pending.popleft(), left):
            left -= 1
            if isinstance(item, (dict, list, tuple)):
                if id(item) not in seen:
                    seen.add(id(item))
                    pending.append(
                        item.values() if isinstance(item, dict) else item
                    )
            elif isinstance(item, _TENSORS):
                return True
    return False
