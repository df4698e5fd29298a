"""Which arguments a layer's `call` uses, and whether their values changed."""

import copy
import dataclasses
import dis
import functools
import types
from typing import Any
from typing import Mapping

import numpy as np
import tensorflow as tf

_NUMBERS = (tf.__internal__.EagerTensor, np.ndarray, np.generic, float)


def snapshot(value: Any) -> Any:
    """`value` as it is now, with each container as a tuple led by its type."""
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        value = [getattr(value, f.name) for f in dataclasses.fields(kind)]
    elif isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, (list, tuple)):
        return (kind, *map(snapshot, value))
    return copy.copy(value) if isinstance(value, (np.ndarray, set)) else value


def same(then: Any, now: Any) -> bool:
    """Whether two snapshots are alike to a trace."""
    if then is now or type(then) is not type(now):
        return then is now
    if isinstance(then, tuple):
        return len(then) == len(now) and all(map(same, then, now))
    try:
        if isinstance(then, _NUMBERS):
            a, b = np.asarray(then), np.asarray(now)
            equal = np.array_equal(a, b, equal_nan=a.dtype.kind in "fc")
            return bool(a.dtype == b.dtype and equal)
        return not tf.is_tensor(then) and bool(then == now)
    except (TypeError, ValueError, tf.errors.OpError):
        return False  # It cannot be compared, as an object that holds arrays.


@functools.lru_cache(maxsize=1024)
def _mentions(code: types.CodeType, name: str) -> bool:
    if name in code.co_cellvars or {"locals", "vars"} & set(code.co_names):
        return True
    return any(
        name == op.argval or (type(op.argval) is tuple and name in op.argval)
        for op in dis.get_instructions(code)
        if op.opcode in dis.haslocal
    )


def uses(layer: Any, name: str) -> bool:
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


def default(layer: Any, name: str) -> Any:
    """What `layer` takes `name` to be when its context has none."""
    value = layer._call_signature.parameters[name].default
    # Keras's own layers only test the mode, unless they hand it on.
    own = getattr(layer.call, "__module__", "").startswith("keras.src.layers.")
    if name == "training" and value is None and own and not layer._layers:
        return False
    return value


def is_idle(layer: Any, training: Any) -> bool:
    """Whether `layer` is in a mode that ignores its mask and `trainable`."""
    name = getattr(layer.call, "__qualname__", None)
    inference = training is None or training is False
    return inference and name == "BatchNormalization.call"


def is_container(layer: Any) -> bool:
    """Whether `layer` is one of Keras's models, which only hand things on."""
    return getattr(layer.call, "__module__", "").startswith("keras.src.models.")


def heeds_mode(layer: Any) -> bool:
    if is_container(layer):
        return any(map(heeds_mode, layer._layers))
    return uses(layer, "training")
