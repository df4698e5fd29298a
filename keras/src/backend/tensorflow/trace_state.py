"""What a `tf.function`'s trace takes from Keras, and gives to it, on the side.

Layers share state that is no argument and no result of a function: the
training mode, the dtype that variables are cast to, a stateless scope, masks
and losses. While a function is traced, a `TraceState` notes which of these it
used. Before each call it then decides whether the trace will do.
"""

import dis
import functools
import sys
import types
import warnings
import weakref
from typing import Any
from typing import Dict
from typing import Iterator
from typing import List
from typing import Optional
from typing import Set
from typing import Tuple

import numpy as np
import tensorflow as tf
from tensorflow.python.eager.polymorphic_function import transform
from tensorflow.python.framework.ops import _default_graph_stack as _graphs

from keras.src.backend.common import global_state
from keras.src.backend.common.stateless_scope import get_stateless_scope
from keras.src.backend.tensorflow import tracing

_DTYPE = "compute_dtype"
# The ops with which losses are gathered and scaled.
_SUMS = {"Identity", "AddN", "AddV2", "Pack", "Sum", "Mul", "RealDiv", "Cast"}


class UnfitTrace(Exception):
    """Stops a call before it runs, so that its layer can use another trace."""


def call_context() -> Any:
    return global_state.get_global_attribute("current_call_ctx")


def _inherited_values() -> Dict[str, Any]:
    """What layers inherit from their callers, such as `training`."""
    context = call_context()
    values = {} if context is None else dict(vars(context))
    values.pop("entry_layer", None)
    autocast = global_state.get_global_attribute("autocast_scope")
    if autocast is not None:
        values[_DTYPE] = autocast.dtype
    return values


def _depth() -> int:
    """A number that is greater inside each layer's call."""
    return len(global_state.get_global_attribute("name_scope_stack", []))


def stateless_scope() -> Any:
    """The current stateless scope, if it applies inside functions."""
    scope = get_stateless_scope()
    return None if isinstance(scope, tracing.InferenceScope) else scope


def masks_of(structure: Any) -> Dict[int, Any]:
    """The masks on the leaves of `structure`, by position."""
    return {
        index: leaf._keras_mask
        for index, leaf in enumerate(tf.nest.flatten(structure))
        if getattr(leaf, "_keras_mask", None) is not None
    }


def _leaves_a_mask_behind(structure: Any) -> bool:
    """Whether a mask is only attached to a leaf, and not a leaf itself."""
    leaves = {id(leaf) for leaf in tf.nest.flatten(structure)}
    return any(id(m) not in leaves for m in masks_of(structure).values())


def _returned_terms(graph: Any) -> Set[int]:
    """The ids of the numbers that `graph` returns, alone or in a sum."""
    terms: Set[int] = set()
    pending = list(graph.outputs)
    while pending:
        tensor = pending.pop()
        if id(tensor) not in terms and tensor.shape.rank in (0, 1):
            terms.add(id(tensor))
            if tensor.op.type in _SUMS:
                pending.extend(tensor.op.inputs)
    return terms


def _same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tf.__internal__.EagerTensor):
        return bool(np.array_equal(a, b))
    return isinstance(a, (str, int, float)) and a == b


@functools.lru_cache(maxsize=1024)
def _mentions(code: types.CodeType, name: str) -> bool:
    if name in code.co_cellvars or {"locals", "vars"} & set(code.co_names):
        return True
    return any(
        name == op.argval or (type(op.argval) is tuple and name in op.argval)
        for op in dis.get_instructions(code)
        if op.opcode in dis.haslocal
    )


def _uses_argument(layer: Any, name: str) -> bool:
    """False if `call` is sure to ignore `name`, as `Dense` does `training`."""
    if name not in layer._call_signature.parameters:
        return False
    code = getattr(layer.call, "__code__", None)
    mode = getattr(layer, "quantization_mode", None)
    # Keras's own integer kernels have no use for it beyond that of `call`.
    plain = mode in ("int4", "int8") and type(layer).__module__.startswith(
        "keras.src.layers."
    )
    if code is None or (mode and not plain):
        return True
    declared = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return name not in declared or _mentions(code, name)


def _default(layer: Any, name: str) -> Any:
    """What `layer` takes `name` to be when its context has none."""
    default = layer._call_signature.parameters[name].default
    # Keras's own layers only test the mode, unless they hand it on.
    own = getattr(layer.call, "__module__", "").startswith("keras.src.layers.")
    if name == "training" and default is None and own and not layer._layers:
        return False
    return default


def _is_argument(tensor: Any) -> bool:
    while tf.is_symbolic_tensor(tensor) and tensor.op.type == "Cast":
        tensor = tensor.op.inputs[0]
    return tf.is_symbolic_tensor(tensor) and tensor.op.type == "Placeholder"


def _call_arguments() -> Any:
    """The arguments of the `tf.function` call that is being checked.

    TensorFlow hands them to no hook. They only decide about a warning.
    """
    frame: Any = sys._getframe(3)
    for _ in range(5):
        if frame.f_code is tracing.Function._call.__code__:
            return frame.f_locals["args"], frame.f_locals["kwds"]
        frame = frame.f_back or frame
    return ()


class TraceState:
    """The use that one trace made of Keras's state."""

    def __init__(self) -> None:
        context = call_context()
        # The context as the trace found it; the names that it set; and the
        # names that it read, each with the default of the layer that did.
        self._inherited = _inherited_values()
        self._depth = _depth()
        self._written: Set[str] = set()
        self._read: Dict[Tuple[str, int], Any] = {}
        # Tracing can change the context, which must not fail the first call.
        self._first_context = context and weakref.ref(context)
        # The ids of the variables that it used, not a scope's values for them.
        self._variables: Set[int] = set()
        self._assigns = False
        # The scopes that it took values from, with whether it updated them.
        self._scopes: Any = weakref.WeakKeyDictionary()
        # The one among them that was entered outside the function.
        self._outer_scope: Any = None
        # For each scope, the variables that it read past that scope.
        self._unmapped: Any = weakref.WeakKeyDictionary()
        self._reads_masks = False
        self._returns_masks = False
        self._drops_masks = False
        self._drops_losses = False
        self.losses: List[Tuple[Any, Any]] = []
        # Whether masks and losses are explicit arguments and results.
        self.is_explicit = False

    def note_layer(self, layer: Any, call_spec: Any) -> None:
        given = call_spec.user_arguments_dict
        for name in getattr(layer, "_call_context_args", ("training",)):
            if given.get(name) is not None:
                self._written.add(name)
            elif name not in self._written and _uses_argument(layer, name):
                default = _default(layer, name)
                self._read[name, id(default)] = default
        if given.get("mask") is None:
            tensors = tf.nest.flatten(call_spec.tensor_arguments_dict)
            self._reads_masks |= any(map(_is_argument, tensors))

    def note_cast(self, dtype: str) -> None:
        # A layer inside the function decides for itself how to cast.
        if _depth() == self._depth:
            self._read[_DTYPE, hash(dtype)] = dtype

    def note_variables(self, ids: Set[int], assigns: bool) -> None:
        scope = stateless_scope()
        if scope is None:
            self._variables |= ids
            self._assigns |= assigns
        elif ids and not assigns and scope.state_mapping.keys().isdisjoint(ids):
            self._unmapped.setdefault(scope, set()).update(ids)
        else:
            self._scopes[scope] = self._scopes.get(scope, False) or assigns

    def _note_trace(self, inner: "TraceState") -> None:
        for key, default in inner._read.items():
            if key[0] == _DTYPE:
                self.note_cast(default)
            elif key[0] not in self._written:
                self._read[key] = default
        if inner._variables:
            self.note_variables(inner._variables, inner._assigns)
        if inner._outer_scope:
            self.note_variables(set(), assigns=False)

    def finish(self, graph: Any) -> None:
        scope = stateless_scope()
        if scope is not None and scope in self._scopes:
            self._outer_scope = weakref.ref(scope)
        if scope is not None:
            self._variables |= self._unmapped.get(scope, set())
        ops = [y.op for y in graph.outputs if y.op.type == "Identity"]
        returned = [op.inputs[0] for op in ops]
        self._returns_masks = bool(masks_of(returned))
        self._drops_masks = _leaves_a_mask_behind(returned)
        if self.losses:
            losses = {id(loss) for _, loss in self.losses}
            self._drops_losses = not losses <= _returned_terms(graph)

    def take_losses(self) -> List[Tuple[Any, Any]]:
        """Withdraws the trace's losses, and returns them with their layers."""
        taken = [(ref(), loss) for ref, loss in self.losses if ref()]
        ids = {id(loss) for _, loss in taken}
        scope = get_stateless_scope()
        stores = [layer._losses for layer, _ in taken]
        for store in stores + ([] if scope is None else [scope.losses]):
            store[:] = [loss for loss in store if id(loss) not in ids]
        return taken

    def _changed_argument(self) -> Optional[str]:
        context = call_context()
        if context and self._first_context and self._first_context() is context:
            return None
        values = _inherited_values()
        if not values and not self._inherited:
            return None
        for (name, _), default in self._read.items():
            then, now = self._inherited.get(name), values.get(name)
            if not _same(
                default if then is None else then,
                default if now is None else now,
            ):
                return name
        return None

    def _fits_scope(self) -> bool:
        scope = get_stateless_scope()
        if isinstance(scope, tracing.InferenceScope):
            return self._outer_scope is None
        if self._outer_scope is not None:
            return scope is not None and scope is self._outer_scope()
        return scope is None or (
            not self._assigns
            and self._variables.isdisjoint(scope.state_mapping)
        )

    def is_current(self) -> bool:
        """Whether the state that the trace read is still the same."""
        shared = global_state.GLOBAL_STATE_TRACKER.__dict__
        if not self._involves_state(shared):
            return True
        return self._fits_scope() and not (
            self._read and self._changed_argument()
        )

    def _involves_state(self, shared: Dict[str, Any]) -> Any:
        """False if there was no state then and is none now, as in most calls.

        `shared` is the global state as a dict, in which a miss is cheap.
        """
        return (
            self._inherited
            or self._outer_scope
            or shared.get("current_call_ctx")
            or shared.get("stateless_scope")
        )

    def _updates_outer_scope(self) -> bool:
        scope = self._outer_scope and self._outer_scope()
        return bool(scope and self._scopes[scope])

    def _serves(self, call: Any) -> bool:
        """Whether this trace gives all that a layer's plain `call` would."""
        return self.is_current() and (
            self.is_explicit
            or not (
                self.losses
                or self._updates_outer_scope()
                or (self._returns_masks and call.needs_output_masks())
                or (self._reads_masks and call.input_masks())
            )
        )

    def _faults(self) -> List[str]:
        """What a function that is no layer's `call` gets wrong, if run now."""
        faults = []
        name = self._read and self._changed_argument()
        if name:
            faults.append(f"keeps the `{name}` that it was first traced with")
        if not self._fits_scope():
            faults.append(
                "keeps the variable values that it was first traced with, "
                "whatever `stateless_call` or `StatelessScope` is given"
            )
        elif self._updates_outer_scope():
            faults.append("cannot hand its updates to the `StatelessScope`")
        if call_context() is not None:
            if self._drops_losses:
                faults.append("loses what its layers pass to `add_loss`")
            if self._drops_masks:
                faults.append("drops the mask of its output")
            if self._reads_masks and _leaves_a_mask_behind(_call_arguments()):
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
            outer._note_trace(self)

    def _warn(self, faults: List[str]) -> None:
        if faults and not tracing.in_scratch_graph():
            warnings.warn(
                f"A `tf.function` that uses Keras {', and '.join(faults)}. "
                "Put `tf.function` on the `call` method of a layer, where "
                "Keras carries these across, or around the whole step; or "
                "pass them as arguments and results.",
                stacklevel=2,
            )


def of(graph: Any) -> Optional[TraceState]:
    return getattr(graph, "_keras_trace_state", None)


def current() -> Optional[TraceState]:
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


def note_layer(layer: Any, call_spec: Any) -> None:
    if _graphs.stack and (state := current()):
        state.note_layer(layer, call_spec)


def note_losses(layer: Any, losses: List[Any]) -> None:
    if _graphs.stack and (state := current()):
        state.losses.extend((weakref.ref(layer), loss) for loss in losses)


def note_variable(variable: Any, assigns: bool = False) -> None:
    if _graphs.stack and (state := current()):
        state.note_variables({id(variable)}, assigns)
        if getattr(variable, "_autocast", True) and "float" in variable._dtype:
            state.note_cast(variable._dtype)


class _CheckedCaptures(List[Any]):
    """A trace's captures, which TensorFlow goes through before each call."""

    def __init__(self, captures: List[Any], state: TraceState) -> None:
        super().__init__(captures)
        self._state = state

    def __iter__(self) -> Iterator[Any]:
        self._state.check_call()
        return list.__iter__(self)


def _attach(function: Any) -> None:
    state = of(function.graph)
    if state is not None:
        state.finish(function.graph)
        captures = function._captured_inputs
        function._captured_inputs = _CheckedCaptures(captures, state)
        # A TensorFlow that knows this attribute traces again by itself.
        function._is_current = state.is_current


transform.CONCRETE_FUNCTION_CALLBACKS.append(_attach)
