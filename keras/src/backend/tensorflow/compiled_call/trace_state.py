"""What a `tf.function`'s trace takes from Keras, and gives to it, on the side.

Layers share state that is no argument and no result of a function: the
training mode, the dtype that variables are cast to, a stateless scope, masks
and losses. While a function is traced, a `TraceState` notes which of these it
used. Before each call it then decides whether the trace will do.
"""

from __future__ import annotations

import functools
import sys
import traceback
import warnings
import weakref
from typing import Any
from typing import Iterator

import tensorflow as tf

from keras.src.backend.common import global_state
from keras.src.backend.common.stateless_scope import StatelessScope
from keras.src.backend.common.stateless_scope import get_stateless_scope
from keras.src.backend.tensorflow import internals
from keras.src.backend.tensorflow.compiled_call import call_arguments
from keras.src.backend.tensorflow.compiled_call import tracing
from keras.src.backend.tensorflow.compiled_call.mask_use import MaskUse
from keras.src.backend.tensorflow.compiled_call.scope_use import ScopeUse
from keras.src.backend.tensorflow.compiled_call.scope_use import stateless_scope
from keras.src.utils import python_utils

_DTYPE = "compute_dtype"
# The ops with which losses are gathered and scaled.
_SUMS = {"Identity", "AddN", "AddV2", "Pack", "Sum", "Mul", "RealDiv", "Cast"}
FEATURE = internals.Feature(
    "carry the mode, masks and losses across a compiled `call`",
    *("after_trace", "graph_stack", "call_code", "dispatch_code"),
    "PlaceholderContext",
)
_graphs = FEATURE.graphs
_DISPATCHERS = (internals.dispatch_code, internals.call_code)


class UnfitTrace(Exception):
    """Stops a call before it runs, so that its layer can use another trace."""


def call_context() -> Any:
    return global_state.get_global_attribute("current_call_ctx")


def _inherited_values() -> dict[str, Any]:
    """What layers inherit from their callers, such as `training`."""
    context = call_context()
    values = {} if context is None else dict(vars(context))
    values.pop("entry_layer", None)
    autocast = global_state.get_global_attribute("autocast_scope")
    if autocast is not None:
        values[_DTYPE] = autocast.dtype
    return values


def _name_scopes() -> list[Any]:
    """A list that is longer inside each layer's call."""
    return global_state.get_global_attribute("name_scope_stack", [])


def _returned_terms(graph: Any) -> set[int]:
    """The ids of the numbers that `graph` returns, alone or in a sum."""
    terms: set[int] = set()
    pending = list(graph.outputs)
    while pending:
        tensor = pending.pop()
        if id(tensor) not in terms and tensor.shape.rank in (0, 1):
            terms.add(id(tensor))
            if tensor.op.type in _SUMS:
                pending.extend(tensor.op.inputs)
    return terms


def _dispatching_frame() -> Any:
    """The frame of the `tf.function` that chose the trace being checked.

    It is `None` for a `ConcreteFunction`'s own call. TensorFlow tells no hook.
    """
    frame: Any = sys._getframe(1)
    while frame.f_globals is globals() or frame.f_code.co_name == "<listcomp>":
        frame = frame.f_back
    frame = frame.f_back  # Past `captured_inputs`.
    return frame if frame and frame.f_code in _DISPATCHERS else None


def _flat_arguments(frame: Any) -> list[Any]:
    """The tensors that the dispatching `frame`, if any, passes to its trace."""
    names = frame.f_locals if frame else {}
    return names.get("flat_inputs") or names.get("filtered_flat_args") or []


class TraceState:
    """The use that one trace made of Keras's state."""

    def __init__(self) -> None:
        context = call_context()
        # The context as the trace found it; the names that it set; and the
        # names that it read, each with the default of the layer that did.
        self._inherited = {
            name: call_arguments.snapshot(value)
            for name, value in _inherited_values().items()
        }
        self._depth = len(_name_scopes())
        self._written: set[str] = set()
        self._read: dict[tuple[str, int], Any] = {}
        # Tracing can change the context, which must not fail the first call.
        self._first_context = context and weakref.ref(context)
        # The layers whose `call` reads `trainable`, with its value.
        self._trainable: list[tuple[Any, bool]] = []
        # The mode that it set for later layers; and one that a function which
        # it called did not set again, with the context that lacks it.
        self._last_mode: bool | None = None
        self._lost_mode: Any = None
        self._inherits_mode = False
        self.scope = ScopeUse()
        self._needs_scope = False
        self._masks = MaskUse()
        self.losses: list[tuple[Any, Any]] = []
        # The layers whose losses it does not return.
        self._unheard: list[Any] = []
        # Whether masks and losses are explicit arguments and results.
        self.is_explicit = False
        # A weak reference to its `tf.function`, once that is known.
        self.owner: Any = None

    def note_layer(self, layer: Any, call_spec: Any) -> Any:
        """Notes a layer's call. May return a function to give its outputs."""
        given = call_spec.user_arguments_dict
        for name in getattr(layer, "_call_context_args", ("training",)):
            if given.get(name) is not None:
                self._written.add(name)
            elif name not in self._written and call_arguments.uses(layer, name):
                default = call_arguments.default(layer, name)
                self._read[name, id(default)] = default
        training = given.get("training")
        if training is not None:
            self._lost_mode = None
        elif call_arguments.heeds_mode(layer):
            training = getattr(call_context(), "training", None)
            self._note_inherited_mode()
        is_idle = call_arguments.is_idle(layer, training)
        code = getattr(layer.call, "__code__", None)
        if code and "trainable" in code.co_names and not is_idle:
            self._trainable.append((weakref.ref(layer), layer.trainable))
        return self._note_masks(layer, call_spec, is_idle)

    def _note_masks(self, layer: Any, call_spec: Any, is_idle: bool) -> Any:
        given = call_spec.user_arguments_dict
        tensors = call_spec.tensor_arguments_dict
        if given.get("mask") is not None:
            return None
        hands_on = is_idle or call_arguments.is_container(layer)
        for key, value in tensors.items():
            name = "mask" if len(tensors) == 1 else f"{key}_mask"
            ignores = hands_on or not call_arguments.uses(layer, name)
            is_used = given.get(name) is None and not ignores
            self._masks.note_input(value, is_used)
        keeps_mask = python_utils.is_default(layer.compute_mask)
        if layer.supports_masking and keeps_mask:
            note = self._masks.note_passing
            return functools.partial(note, call_spec.first_arg)
        return None

    def _note_inherited_mode(self) -> None:
        self._inherits_mode |= "training" not in self._written
        lost, self._lost_mode = self._lost_mode, None
        context = call_context()
        if lost and context is lost[0]() and not tracing.in_scratch_graph():
            warnings.warn(
                f"A `tf.function` passes `training={lost[1]}` to a layer. "
                "Without `tf.function`, Keras would give that mode to the "
                "layers that run after it too, but here they keep the earlier "
                "one. Pass `training` to those layers.",
                stacklevel=2,
            )

    def note_cast(self, dtype: str) -> None:
        # A layer inside the function decides for itself how to cast.
        if len(_name_scopes()) == self._depth:
            self._read[_DTYPE, hash(dtype)] = dtype

    def _note_trace(self, inner: TraceState, frame: Any, owned: bool) -> None:
        self.scope.note_trace(inner.scope)
        if frame is None and not owned:
            return  # A concrete function stays as it was traced.
        for key, default in inner._read.items():
            if key[0] == _DTYPE:
                self.note_cast(default)
            elif key[0] not in self._written:
                self._read[key] = default
        if inner._inherits_mode:
            self._note_inherited_mode()
        self._trainable += inner._trainable
        if inner._last_mode is not None and (context := call_context()):
            mode = getattr(context, "training", None)
            self._lost_mode = None
            if not tf.is_tensor(mode) and bool(mode) != inner._last_mode:
                self._lost_mode = weakref.ref(context), inner._last_mode
        if inner._masks.reads:
            self._masks.note_trace(inner._masks, _flat_arguments(frame))

    def finish(self, graph: Any) -> None:
        self.scope.finish(graph)
        self._needs_scope = self.scope.needs_scope
        self._masks.finish(graph)
        mode: Any = getattr(call_context(), "training", None)
        if "training" in self._written and isinstance(mode, bool):
            self._last_mode = mode
        if self.losses:
            terms = _returned_terms(graph)
            self._unheard = [r for r, y in self.losses if id(y) not in terms]

    def take_losses(self) -> list[tuple[Any, Any]]:
        """Withdraws the trace's losses, and returns them with their layers.

        A layer is `None` if it was made in the trace, and is gone.
        """
        taken = [(ref(), loss) for ref, loss in self.losses]
        ids = {id(loss) for _, loss in taken}
        scope = get_stateless_scope()
        stores = [layer._losses for layer, _ in taken if layer is not None]
        for store in stores + ([] if scope is None else [scope.losses]):
            store[:] = [loss for loss in store if id(loss) not in ids]
        return taken

    def _changed_argument(self) -> str | None:
        context = call_context()
        if context and self._first_context and self._first_context() is context:
            return None
        # A whole step keeps `trainable`, as it does with plain layers.
        for ref, trainable in self._trainable if context else ():
            if getattr(ref(), "trainable", trainable) != trainable:
                return "trainable"
        values = _inherited_values()
        if not values and not self._inherited:
            return None
        for (name, _), default in self._read.items():
            then, now = self._inherited.get(name), values.get(name)
            if then is now:
                continue
            then = call_arguments.snapshot(default) if then is None else then
            now = call_arguments.snapshot(default if now is None else now)
            if not call_arguments.same(then, now):
                return name
        return None

    def warn_if_recomputed(self) -> None:
        """For a trace of training that TensorFlow's recomputation passes up."""
        if (
            self._inherited.get("training") is True
            and self._changed_argument() == "training"
            and not global_state.get_global_attribute("loss_logs")
            and any(
                frame.f_code.co_name == "inner_recompute_grad"
                for frame, _ in traceback.walk_stack(None)
            )
        ):
            warnings.warn(
                "`tf.recompute_grad` runs a layer again outside the model's "
                "call, where it does not inherit `training=True`, so the "
                "gradient is that of inference. Use `keras.remat`, or pass the "
                "mode: `tf.recompute_grad(lambda x: layer(x, training=True))`.",
                stacklevel=2,
            )

    def is_current(self) -> bool:
        """Whether the state that the trace read is still the same."""
        shared = global_state.GLOBAL_STATE_TRACKER.__dict__
        if not self._involves_state(shared):
            return True
        return self.scope.fits() and not (
            (self._read or self._trainable) and self._changed_argument()
        )

    def _involves_state(self, shared: dict[str, Any]) -> Any:
        """False if there was no state then and is none now, as in most calls.

        `shared` is the global state as a dict, in which a miss is cheap.
        """
        return (
            self._inherited
            or self._needs_scope
            or shared.get("current_call_ctx")
            or shared.get("stateless_scope")
        )

    def _serves(self, call: Any) -> bool:
        """Whether this trace gives all that a layer's plain `call` would."""
        return self.is_current() and (
            self.is_explicit
            or not (
                self.losses
                or self.scope.updates
                or self.scope.bound
                or (self._masks.returns and call.needs_output_masks())
                or (self._masks.reads and call.input_masks())
            )
        )

    def _faults(self) -> list[str]:
        """What a function that is no layer's `call` gets wrong, if run now."""
        faults = []
        name = (self._read or self._trainable) and self._changed_argument()
        # To make a concrete function is to ask for the mode of that moment.
        if name and _dispatching_frame():
            faults.append(f"keeps the `{name}` that it was first traced with")
        if self._keeps_values():
            faults.append(
                "keeps the variable values that it was first traced with, "
                "whatever `stateless_call` or `StatelessScope` is given"
            )
        elif self.scope.updates and stateless_scope():
            faults.append("cannot hand its updates to the `StatelessScope`")
        context = call_context()
        if context is not None:
            if self._unheard and self._loses_losses(context.entry_layer):
                faults.append("loses what its layers pass to `add_loss`")
            faults += self._mask_faults()
        return faults

    def _keeps_values(self) -> bool:
        fits = self.scope.fits()
        if (fits and not self.scope.positions) or _dispatching_frame():
            return not fits
        # A concrete function has the values of the scope that it was made in.
        scope = stateless_scope()
        return scope is not None and not (fits and self.scope.is_around(scope))

    def _loses_losses(self, model: Any) -> bool:
        """Whether one of the lost losses belongs in `model.losses`."""
        layers = {id(ref()) for ref in self._unheard}
        return any(id(layer) in layers for layer in model._flatten_layers())

    def _mask_faults(self) -> list[str]:
        masks, faults = self._masks, []
        stuck = masks.passed and not masks.is_carried
        if not (masks.drops or masks.needed or stuck):
            return []
        arguments = _flat_arguments(_dispatching_frame())
        # The layer that calls the function may give its own output a mask.
        caller = _name_scopes()[-1].caller if _name_scopes() else None
        computes = getattr(caller, "compute_mask", None)
        if computes is None or python_utils.is_default(computes):
            stuck = stuck and not getattr(caller, "supports_masking", False)
            if masks.drops or (stuck and masks.loses_passed(arguments)):
                faults.append("drops the mask of its output")
        if masks.loses_input(arguments):
            faults.append("drops the mask of its input")
        return faults

    def check_call(self) -> None:
        shared = global_state.GLOBAL_STATE_TRACKER.__dict__
        call = shared.get("compiled_call")
        if call is not None and call.owns(self):
            if not self._serves(call):
                raise UnfitTrace(self)
        elif self._involves_state(shared):
            self._warn(self._faults())
        self._first_context = None
        if _graphs.stack and (outer := current()):
            owned = call is not None and call.owns(self)
            outer._note_trace(self, _dispatching_frame(), owned)

    def _scope_values(self) -> dict[int, Any]:
        """The captures that this call takes from a scope, by position."""
        call = global_state.get_global_attribute("compiled_call")
        follows = (call is not None and call.owns(self)) or (
            self.scope.fits() and _dispatching_frame()
        )
        return self.scope.values(stateless_scope() if follows else None)

    def _warn(self, faults: list[str]) -> None:
        if faults and not tracing.in_scratch_graph():
            warnings.warn(
                f"A `tf.function` that uses Keras {', and '.join(faults)}. "
                "Put `tf.function` on the `call` method of a layer, where "
                "Keras carries these across, or around the whole step; or "
                "pass them as arguments and results.",
                stacklevel=2,
            )


def of(graph: Any) -> TraceState | None:
    return getattr(graph, "_keras_trace_state", None)


def current() -> TraceState | None:
    """The state of the innermost function that is being traced, if any.

    Hot paths first test `_graphs.stack`, which is empty in eager code.
    """
    if tf.executing_eagerly():
        return None
    graphs = list(tracing.enclosing_graphs())
    # All start now, since the innermost may change what the others inherited.
    for graph in graphs:
        if of(graph) is None:
            graph._keras_trace_state = TraceState()
    return of(graphs[0]) if graphs else None


def note_layer(layer: Any, call_spec: Any) -> Any:
    if _graphs.stack and (state := current()):
        return state.note_layer(layer, call_spec)
    return None


def note_losses(layer: Any, losses: list[Any]) -> None:
    if _graphs.stack and (state := current()):
        state.losses.extend((weakref.ref(layer), loss) for loss in losses)


def note_variable(variable: Any, assigns: bool = False) -> None:
    if _graphs.stack and (state := current()):
        state.scope.note(id(variable), weakref.ref(variable), assigns)
        if getattr(variable, "_autocast", True) and "float" in variable._dtype:
            state.note_cast(variable._dtype)


class _ScopeObserver:
    def entering(self) -> None:
        # A trace that is under way must not take the scope for an outer one.
        if _graphs.stack:
            current()

    def read(self, scope: Any, variable: Any, value: Any) -> Any:
        if _graphs.stack and (state := current()):
            binds = not state.is_explicit
            return state.scope.read(scope, variable, value, binds)
        return value


class _CheckedCaptures(list):  # type: ignore[type-arg]
    """A trace's captures, which TensorFlow goes through before each call."""

    def __init__(self, captures: list[Any], state: TraceState) -> None:
        super().__init__(captures)
        self._state = state

    def __iter__(self) -> Iterator[Any]:
        self._state.check_call()
        return list.__iter__(self)


class _ScopeCaptures(_CheckedCaptures):
    """The captures of a trace that read values of a stateless scope."""

    def __iter__(self) -> Iterator[Any]:
        captures = list(super().__iter__())
        for index, value in self._state._scope_values().items():
            captures[index] = value
        return iter(captures)


def _outer_masks() -> MaskUse | None:
    return state._masks if _graphs.stack and (state := current()) else None


def _attach(function: Any) -> None:
    state = of(function.graph)
    # `set_backend` imports Keras anew, and this callback of each import stays.
    if not isinstance(state, TraceState):
        return
    state.finish(function.graph)
    checked = _ScopeCaptures if state.scope.positions else _CheckedCaptures
    function._captured_inputs = checked(function._captured_inputs, state)
    # A TensorFlow that knows these attributes traces again by itself.
    function._is_current = state.is_current
    function._is_expired = state.scope.is_expired
    # Only a function between layers: a compiled `call` has its variants.
    call = global_state.get_global_attribute("compiled_call")
    is_call = call is not None and call.graph_depth == len(_graphs.stack)
    if state._masks.passed and call_context() is not None and not is_call:
        state._masks.carry(function, _outer_masks)


FEATURE.after_each_trace(_attach)
StatelessScope._observer = _ScopeObserver()
