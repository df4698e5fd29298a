"""Reads and sets the state of random generators, and of single replicas."""

from __future__ import annotations

import random
from typing import Any
from typing import Sequence

import numpy as np
import tensorflow as tf

from keras.src.backend.common import KerasVariable
from keras.src.backend.common import global_state
from keras.src.backend.tensorflow.backups import encoding
from keras.src.random import seed_generator


def get_global() -> list[Any]:
    """The states of Python's and NumPy's generators."""
    version, words, gauss = random.getstate()
    python = version, np.array(words, "uint32"), gauss
    return [python, np.random.get_state(legacy=False)]


def set_global(states: list[Any]) -> None:
    """Leaves a generator alone for `None`: a thread may be drawing from it."""
    if states[0] is not None:
        version, words, gauss = states[0]
        random.setstate((version, tuple(words.tolist()), gauss))
    if states[1] is not None:
        np.random.set_state(states[1])


def origins() -> list[Any]:
    """What tells their states from those after another seed."""
    return [encoding.encode(state, {}) for state in get_global()]


def _variables(model: Any) -> dict[str, list[Any]]:
    """The seeds, and the weights that can differ between replicas."""
    layers = model._flatten_layers()
    own = [v for layer in layers for v in layer._non_trainable_variables]
    several = model.distribute_strategy.num_replicas_in_sync > 1
    shared = global_state.get_global_attribute("global_seed_generator")
    return {
        "seeds": [g.state for layer in layers for g in layer._seed_generators],
        "global_seeds": [shared.state] if shared else [],
        "variables": [
            v for v in own if several and isinstance(v, KerasVariable)
        ],
    }


def get_state(model: Any) -> dict[str, Any]:
    found = {key: read(each) for key, each in _variables(model).items()}
    return {**found, "random": get_global()}


def set_state(
    model: Any, saved: dict[str, Any], starts: list[Any], same_replicas: bool
) -> None:
    """Restores the generators that the script has seeded as it did before."""
    same = [a == b for a, b in zip(starts, saved.get("origins", starts))]
    if same[0] and saved["global_seeds"]:  # Python's has seeded that one.
        assign(
            [seed_generator.global_seed_generator().state],
            saved["global_seeds"],
        )
    found = _variables(model)
    for variable, now, old in zip(
        found["seeds"], read(found["seeds"]), saved["seeds"]
    ):
        if now[0][0] == old[0][0]:  # A seed, and then a count.
            assign([variable], [old])
    if same_replicas:
        assign(found["variables"], saved["variables"])
        pairs = zip(same, saved["random"])
        set_global([old if is_same else None for is_same, old in pairs])


def _copies(variable: Any) -> Sequence[Any]:
    value = variable.value
    distributed = isinstance(value, tf.distribute.DistributedValues)
    return value.values if distributed else [value]


def read(variables: Sequence[Any]) -> list[list[Any]]:
    """The value of each variable on each of this worker's replicas."""
    return [[copy.numpy() for copy in _copies(v)] for v in variables]


def assign(variables: Sequence[Any], values: list[list[Any]]) -> bool:
    """Undoes `read` if the shapes fit. Further replicas get the first value."""
    shapes = [np.shape(each[0]) for each in values]
    fits = shapes == [tuple(variable.shape) for variable in variables]
    for variable, saved in zip(variables, values if fits else []):
        for index, copy in enumerate(_copies(variable)):
            copy.assign(saved[index if index < len(saved) else 0])
    return fits
