"""Calls a layer's compiled `call` so that it gives what a plain one gives.

The user's own `tf.function` serves every call that it can. Where its trace
will not do, a variant of it takes over: the same Python, compiled alike, with
masks as arguments, and masks, losses and a scope's updates as results.
"""

from __future__ import annotations

import inspect
import warnings
import weakref
from types import MethodType
from typing import Any

import tensorflow as tf

from keras.src.backend.common import global_state
from keras.src.backend.tensorflow.compiled_call import mask_use
from keras.src.backend.tensorflow.compiled_call import trace_state
from keras.src.backend.tensorflow.compiled_call import tracing
from keras.src.utils import python_utils

_EagerTensor = tf.__internal__.EagerTensor


def _set_masks(structure: Any, masks: dict[int, Any]) -> None:
    leaves = tf.nest.flatten(structure)
    for index, mask in masks.items():
        leaves[index]._keras_mask = mask


def _can_be_returned(layer: Any, loss: Any) -> bool:
    """False, with a warning, for a loss made in a branch or a loop body."""
    if not (tf.is_symbolic_tensor(loss) and loss.graph.is_control_flow_graph):
        return True
    if layer is None:
        return False
    warnings.warn(
        f"A `tf.function` loses what layer '{layer.name}' passes to `add_loss` "
        "inside a branch or a loop body. Make the loss a result of the branch "
        "or loop, and call `add_loss` after it.",
        stacklevel=2,
    )
    return False


def _add_loss(layer: Any, loss: Any) -> None:
    """Records `loss` as `Layer.add_loss` did, past any subclass's override."""
    if layer is not None:
        base = [c for c in type(layer).__mro__ if "add_loss" in vars(c)][-1]
        base.add_loss(layer, loss)
    elif (scope := trace_state.stateless_scope()) and scope.collect_losses:
        # The layer was made in `call`, so only a scope can keep its loss.
        scope.add_loss(loss)


class _Variant:
    """A copy of a `tf.function` whose side inputs and outputs are explicit."""

    def __init__(self, original: Any) -> None:
        # For each loss of each trace, a weak reference to its layer.
        layers: list[Any] = []

        def explicit(args: Any, kwargs: Any, masks: Any) -> Any:
            state: Any = trace_state.current()  # Never `None` in a trace.
            state.is_explicit = True
            _set_masks((args, kwargs), masks)
            # AutoGraph puts its conversion in `__wrapped__`.
            outputs = explicit.__wrapped__(*args, **kwargs)
            losses = {}
            for layer, loss in state.take_losses():
                if _can_be_returned(layer, loss):
                    losses[len(layers)] = loss
                    layers.append(None if layer is None else weakref.ref(layer))
            updates = state.scope.take_updates()
            return outputs, mask_use.masks_of(outputs), losses, updates

        self._layers = layers
        self.function = tf.function(
            tf.__internal__.decorator.make_decorator(
                original.python_function,
                explicit,
                decorator_argspec=inspect.getfullargspec(explicit),
            ),
            autograph=original._autograph,
            jit_compile=original._jit_compile,
            reduce_retracing=original._reduce_retracing,
            experimental_attributes=original._attributes,
            experimental_autograph_options=(
                original._experimental_autograph_options
            ),
        )

    def __call__(self, original: Any, args: Any, kwargs: Any) -> Any:
        function, specs = self.function, original.input_signature
        if specs is not None:
            bound = inspect.signature(original).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        masks = mask_use.masks_of((args, kwargs))
        if specs is not None:
            general = (*specs, *args[len(specs) :])
            function = function.get_concrete_function(
                general, kwargs, _mask_specs(general, masks)
            )
        outputs, masks, losses, updates = function(args, kwargs, masks)

        _set_masks(outputs, masks)
        for key, loss in sorted(losses.items()):
            _add_loss(self._layers[key] and self._layers[key](), loss)
        if updates:
            trace_state.stateless_scope().state_mapping.update(updates)
        return outputs


def _mask_specs(specs: Any, masks: dict[int, Any]) -> dict[int, Any]:
    """Leaves open each dimension of a mask that its tensor's spec does."""
    leaves = tf.nest.flatten(specs)
    general = dict(masks)
    for index, mask in masks.items():
        if index < len(leaves) and isinstance(leaves[index], tf.TensorSpec):
            shape = leaves[index].shape[: mask.shape.rank]
            shape = shape.most_specific_compatible_shape(mask.shape)
            general[index] = tf.TensorSpec(shape, mask.dtype)
    return general


class CompiledCall:
    """One call of a layer whose `call` is a `tf.function`."""

    def __init__(self, layer: Any, function: Any) -> None:
        self._layer = layer
        self.__wrapped__ = function
        self.graph_depth = len(trace_state.FEATURE.graphs.stack)

    def owns(self, state: trace_state.TraceState) -> bool:
        """Whether `state` is of the function being tried, not one below it."""
        if state.owner is None:
            # Listing is dear. It copies, as another thread may add a trace.
            for trace in list(self._trying._function_cache.values()):
                if trace_state.of(trace.graph) is state:
                    state.owner = weakref.ref(self._trying)
        return state.owner is not None and state.owner() is self._trying

    def input_masks(self) -> dict[int, Any]:
        args, kwargs = self._arguments
        # Flattening is dear, and most calls have a single tensor.
        if len(args) == 1 and not kwargs and type(args[0]) is _EagerTensor:
            mask = getattr(args[0], "_keras_mask", None)
            return {} if mask is None else {0: mask}
        return mask_use.masks_of(self._arguments)

    def needs_output_masks(self) -> bool:
        return python_utils.is_default(self._layer.compute_mask)

    def _needs_variant(self) -> bool:
        """Whether it is known, without a trace, that the original fails."""
        layer = self._layer
        if self.__wrapped__.experimental_get_tracing_count():
            return False
        # Its first trace may be its only one, and is kept for real calls.
        if trace_state.stateless_scope() is not None:
            return bool(layer.variables)
        return bool(
            layer._layers
            and not layer._call_has_mask_arg
            and self.input_masks()
        )

    def _try(self, variant: Any) -> Any:
        """Calls `variant`, or for `None` the original."""
        original, (args, kwargs) = self.__wrapped__, self._arguments
        self._trying = variant.function if variant else original
        context = trace_state.call_context()
        inherited = context and dict(vars(context))
        outer = global_state.get_global_attribute("compiled_call")
        global_state.set_global_attribute("compiled_call", self)
        try:
            if variant:
                return variant(original, args, kwargs)
            return original(*args, **kwargs)
        except trace_state.UnfitTrace as unfit:
            # Undo what tracing did, if the trace is new.
            unfit.args[0].take_losses()
            if context:
                context.__dict__ = inherited
            raise
        finally:
            global_state.set_global_attribute("compiled_call", outer)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        original = self.__wrapped__
        if tf.config.functions_run_eagerly():
            return original(*args, **kwargs)
        self._arguments = args, kwargs
        # For real calls and for stateless ones, the last that served first.
        orders = vars(original).setdefault("_keras_variants", ([None], [None]))
        order = orders[trace_state.stateless_scope() is not None]
        for variant in tuple(order):
            if variant is None and self._needs_variant():
                continue
            try:
                outputs = self._try(variant)
            except trace_state.UnfitTrace as unfit:
                if variant is order[0]:
                    unfit.args[0].warn_if_recomputed()
                continue
            if variant is not order[0]:
                order[:] = [variant, *(v for v in order if v is not variant)]
            return outputs
        variant = _Variant(original)
        order.insert(0, variant)
        return self._try(variant)


def get_call_fn(layer: Any) -> Any:
    call = layer.call
    if type(call) is MethodType or not tracing.is_compiled(call):
        return call
    return CompiledCall(layer, call) if trace_state.FEATURE.check() else call
