"""Compiles a loop's step: the innermost function that holds it, or else the model's `call`."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from tfpatch.verify import places
from tfpatch.verify.inside import script
from tfpatch.verify.inside.state import ARM, FACTS, PLAN

_done: dict[int, Any] = {}


def is_on() -> bool:
    return tf.__internal__.get_enclosing_xla_context() is not None


def holds_step(function: Any) -> bool:
    return ARM.xla and bool({*places.definitions(function)} & {*PLAN.step_functions})


@functools.cache
def compiled(function: Any) -> Any:
    return tf.function(function, jit_compile=True)


def set_once(model: Any) -> None:
    """For `train_on_batch`."""
    if id(model) not in _done:
        _done[id(model)] = model
        script.set_jit_compile(model)


def compile_call(layer: Any, arguments: Any) -> None:
    has_values = any(isinstance(a, tf.Tensor | np.ndarray) for a in tf.nest.flatten(arguments))
    if has_values and layer.built and layer.weights and not is_on() and id(layer) not in _done:
        _done[id(layer)] = layer
        FACTS.update(compiled=True, only_layers=True)
        object.__setattr__(layer, "call", tf.function(layer.call, jit_compile=True))
