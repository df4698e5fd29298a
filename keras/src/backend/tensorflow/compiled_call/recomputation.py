"""Makes the second run of a rematerialized function repeat the first.

`tf.recompute_grad` knows a function's positional tensors and trainable
variables. Layers also depend on the call context, masks and seeds, and also
give masks, losses and updates.
"""

from __future__ import annotations

import collections
import contextlib
import copy
from typing import Any
from typing import Iterator
from typing import Sequence

import numpy as np
import tensorflow as tf

from keras.src.backend.common import KerasVariable
from keras.src.backend.common import global_state
from keras.src.backend.common.keras_tensor import KerasTensor
from keras.src.backend.common.stateless_scope import get_stateless_scope
from keras.src.backend.tensorflow import internals
from keras.src.backend.tensorflow.compiled_call import assignments
from keras.src.backend.tensorflow.compiled_call import recomputation_arguments
from keras.src.backend.tensorflow.compiled_call import recomputation_draws
from keras.src.backend.tensorflow.compiled_call import trace_state
from keras.src.backend.tensorflow.compiled_call import tracing

_CONTEXT = (
    "autocast_scope",
    "current_call_ctx",
    "name_scope_stack",
    "replica_batch_sizes",
)
# A `DropoutRNNCell` has these only while its RNN is being called.
_CELL_MASKS = ("_dropout_mask", "_recurrent_dropout_mask")


def _has_gradient(x: Any) -> bool:
    if not tf.is_tensor(x):
        return isinstance(x, tf.__internal__.CompositeTensor)
    dtype = tf.as_dtype(x.dtype)
    return dtype.is_floating or dtype.is_complex


def _is_input(x: Any, positional: bool) -> bool:
    """Whether TensorFlow has to see `x`. The rest reaches `f` untouched."""
    if isinstance(x, (KerasVariable, tf.Variable)):
        # TensorFlow sees `f` read it. Eagerly, it would count that twice.
        return positional and not (x.trainable and tf.executing_eagerly())
    if not positional:
        return tf.is_tensor(x) and _has_gradient(x)
    if isinstance(x, np.ndarray):
        return np.issubdtype(x.dtype, np.number)
    # XLA delays the second run by way of its inputs, integers among them.
    if tf.is_tensor(x) and tf.as_dtype(x.dtype).is_integer:
        return True
    return _has_gradient(x) or isinstance(x, KerasTensor)


def _mask(x: Any) -> Any:
    return getattr(x, "_keras_mask", None)


def _dense(x: Any) -> Any:
    """The part of `x` that has a gradient. TensorFlow takes no more of it."""
    if isinstance(x, tf.RaggedTensor):
        return x.flat_values
    return x.values if isinstance(x, tf.SparseTensor) else x


def _with(leaves: list[Any], places: dict[int, Any], new: Sequence[Any]) -> Any:
    """`leaves`, with `new` ones in the `places`, which map to their masks."""
    leaves = list(leaves)
    for (index, mask), leaf in zip(places.items(), new):
        if isinstance(leaves[index], tf.RaggedTensor):
            leaf = leaves[index].with_flat_values(leaf)
        elif isinstance(leaves[index], tf.SparseTensor):
            leaf = leaves[index].with_values(leaf)
        leaves[index] = leaf
        if mask is not None:
            leaf._keras_mask = mask
    return leaves


@contextlib.contextmanager
def _restoring(attributes: list[tuple[Any, str, Any]]) -> Iterator[None]:
    kept = [(owner, key, getattr(owner, key)) for owner, key, _ in attributes]
    for owner, key, value in attributes:
        vars(owner)[key] = value
    try:
        yield
    finally:
        for owner, key, value in kept:
            vars(owner)[key] = value


def _own_losses(log: list[Any]) -> dict[tuple[int, int], Any]:
    """The losses of this graph, by layer and by place from the layer's last."""
    graph = assignments.current_graph()
    counts: dict[int, int] = collections.Counter()
    losses = {}
    for layer, loss in reversed(log):
        if getattr(loss, "graph", None) is graph and _has_gradient(loss):
            losses[id(layer), counts[id(layer)]] = loss
            counts[id(layer)] += 1
    return losses


def _after_reads(results: list[Any], ops: list[Any]) -> list[Any]:
    """Holds back the gradients of `results` until `ops` have read variables.

    Grappler drops the edge from such a read to the optimizer's update, since
    `recompute_grad`'s `IdentityN` implies it, and then drops that op too. The
    second run would now and then read a weight that is already updated.
    """
    reads = [op for op in ops if any(x.dtype == tf.resource for x in op.inputs)]

    def gradient(upstream: Any) -> Any:
        with tf.control_dependencies(reads):
            return tf.identity(upstream)

    hold = tf.custom_gradient(lambda y: (tf.identity(y), gradient))
    return [
        hold(y) if reads and tf.is_symbolic_tensor(y) else y for y in results
    ]


class _Run:
    """One call of a function, from flat inputs to flat outputs and losses."""

    def __init__(self, f: Any, args: Any, kwargs: Any) -> None:
        self._f, self._arguments = f, (args, kwargs)
        # For TensorFlow's error about a second derivative.
        self.__name__ = getattr(f, "__name__", type(f).__name__)
        take_apart = recomputation_arguments.take_apart
        by_position = [take_apart(x) for x in args]
        by_keyword = {key: take_apart(x) for key, x in kwargs.items()}
        # A keyword that has no tensor in it stays the very object.
        self._keywords = [
            key
            for key, parts in by_keyword.items()
            if any(map(_has_gradient, parts.leaves))
        ]
        self._leaves, self._build = recomputation_arguments.joined(
            [*by_position, *map(by_keyword.__getitem__, self._keywords)], list
        )
        positional = sum(len(parts.leaves) for parts in by_position)
        self.hides_inputs = any(
            map(
                recomputation_arguments.hides_tensors, self._leaves[:positional]
            )
        )
        self._inputs = {
            index: _mask(leaf)
            for index, leaf in enumerate(self._leaves)
            if _is_input(leaf, index < positional)
        }
        self._context = {
            key: copy.copy(global_state.get_global_attribute(key))
            for key in _CONTEXT
        }
        self._cell_masks = [
            (scope.caller, key, getattr(scope.caller, key))
            for scope in self._context["name_scope_stack"] or ()
            for key in _CELL_MASKS
            if hasattr(scope.caller, key)
        ]
        self._assigned = assignments.Log()
        self._added: list[tuple[Any, Any]] = []
        self._has_run = False

    def result(self) -> Any:
        inputs = [_dense(self._leaves[index]) for index in self._inputs]
        results = tf.recompute_grad(self)(*inputs)
        self._swap_losses(results[len(self._outputs) :])
        # The tape keeps this object, which must not keep the outputs.
        outputs = vars(self).pop("_first_outputs")
        leaves = _with(tf.nest.flatten(outputs), self._outputs, results)
        return tf.nest.pack_sequence_as(outputs, leaves)

    def __call__(self, *inputs: Any) -> list[Any]:
        if self._has_run:
            return self._again(inputs)
        self._has_run = True
        args, kwargs = self._arguments
        if any(x is not self._leaves[i] for i, x in zip(self._inputs, inputs)):
            args, kwargs = self._arguments_from(inputs)
        logs = (
            *global_state.get_global_attribute("loss_logs", ()),
            self._added,
        )
        replaced = assignments.replaced({"loss_logs": logs})
        with self._assigned.keeping(), replaced:
            self._first_outputs = self._f(*args, **kwargs)
        leaves = tf.nest.flatten(self._first_outputs)
        self._outputs = {
            index: _mask(leaf)
            for index, leaf in enumerate(leaves)
            if _has_gradient(leaf)
        }
        self._losses = _own_losses(self._added)
        results = [_dense(leaves[index]) for index in self._outputs]
        return [*results, *self._losses.values()] or [tf.zeros(())]

    def _arguments_from(self, inputs: Sequence[Any]) -> Any:
        values = self._build(_with(self._leaves, self._inputs, inputs))
        args, kwargs = self._arguments
        keywords = dict(zip(self._keywords, values[len(args) :]))
        return values[: len(args)], {**kwargs, **keywords}

    def _swap_losses(self, results: Sequence[Any]) -> None:
        """Puts losses that have a gradient in the place of the first run's."""
        if not self._losses:
            return
        new = dict(zip(map(id, self._losses.values()), results))
        scope, state = get_stateless_scope(), trace_state.current()
        for layer, loss in self._added:
            store = layer._losses if scope is None else scope.losses
            store[:] = [new.get(id(other), other) for other in store]
            if scope is not None:
                layer._loss_ids.add(id(new.get(id(loss), loss)))
        logs = global_state.get_global_attribute("loss_logs", ())
        for log in (*logs, state.losses if state else []):
            log[:] = [(by, new.get(id(loss), loss)) for by, loss in log]

    def _again(self, inputs: Sequence[Any]) -> list[Any]:
        state = trace_state.current()
        noted = list(state.losses) if state else []
        graph = assignments.current_graph()
        start = 0 if graph is None else len(graph.get_operations())
        outputs, added = assignments.replay(
            self._assigned, lambda: self._in_first_context(inputs)
        )
        if state:
            state.losses[:] = noted
        leaves, losses = tf.nest.flatten(outputs), _own_losses(added)
        results = [_dense(leaves[index]) for index in self._outputs]
        results += [losses.get(*first) for first in self._losses.items()]
        if graph is not None:
            ops = graph.get_operations()[start:]
            first_graph = self._assigned.graph
            recomputation_draws.warn_of_new_draws(ops, results, first_graph)
            results = _after_reads(results, ops)
        return results or [tf.zeros(())]

    def _in_first_context(self, inputs: Sequence[Any]) -> Any:
        args, kwargs = self._arguments_from(inputs)
        added: list[Any] = []
        context = {key: copy.copy(self._context[key]) for key in _CONTEXT}
        stores: list[Any] = [(layer, "_losses", []) for layer, _ in self._added]
        scopes = assignments.replaced({**context, "loss_logs": (added,)})
        with scopes, _restoring([*self._cell_masks, *stores]):
            return self._f(*args, **kwargs), added


def _call(f: Any, args: Any, kwargs: Any) -> Any:
    # A stateless scope's values are no inputs, so they would get no gradient.
    if trace_state.stateless_scope() is not None or tracing.in_scratch_graph():
        return f(*args, **kwargs)
    run = _Run(f, args, kwargs)
    # Nor would tensors in an argument that cannot be made again.
    return f(*args, **kwargs) if run.hides_inputs else run.result()


def recompute_grad(f: Any) -> Any:
    """`tf.recompute_grad` for a function that may call layers."""
    if not assignments.FEATURE.check():
        return tf.recompute_grad(f)
    wrapper = internals.Bind(f, _call)
    return tf.__internal__.decorator.make_decorator(f, wrapper)


def _take_over(f: Any) -> Any:
    if isinstance(f, _Run) or not assignments.FEATURE.check():
        return None
    return lambda *args, **kwargs: _call(f, args, kwargs)


# A TensorFlow that has this list lets `tf.recompute_grad` itself come here.
_handlers = getattr(internals.custom_gradient, "RECOMPUTE_HANDLERS", [])
# `set_backend` imports Keras anew. Two imports would pass a call to and fro.
_handlers[:] = [h for h in _handlers if h.__module__ != __name__]
_handlers.append(_take_over)
