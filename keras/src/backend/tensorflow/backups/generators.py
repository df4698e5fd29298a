"""Reads and sets the state of random generators, and of single replicas."""

from __future__ import annotations

import random
from typing import Any
from typing import Sequence

import numpy as np
import tensorflow as tf

from keras.src.backend.common import global_state
from keras.src.random import seed_generator

GLOBAL = (random, np.random)


def held_by(owner: Any) -> list[Any]:
    """The Python and NumPy generators among the attributes of `owner`."""
    kinds = (random.Random, np.random.RandomState, np.random.Generator)
    values = (value for _, value in sorted(vars(owner).items()))
    return [value for value in values if type(value) in kinds]


def get_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if hasattr(generator, "get_state"):
        return generator.get_state(legacy=False)
    version, words, gauss = generator.getstate()
    return version, np.array(words, "uint32"), gauss


def set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif hasattr(generator, "set_state"):
        generator.set_state(state)
    else:
        version, words, gauss = state
        generator.setstate((version, tuple(words.tolist()), gauss))


def seeds(model: Any) -> list[Any]:
    """The variables of the layers' `SeedGenerator`s, which are not weights."""
    return [
        generator.state
        for layer in model._flatten_layers()
        for generator in layer._seed_generators
    ]


def global_seeds(create: bool = False) -> list[Any]:
    """The variable behind `keras.random` without a seed, once there is one."""
    if create or global_state.get_global_attribute("global_seed_generator"):
        return [seed_generator.global_seed_generator().state]
    return []


def _copies(variable: Any) -> Sequence[Any]:
    value = variable.value
    distributed = isinstance(value, tf.distribute.DistributedValues)
    return value.values if distributed else [value]


def read(variables: Sequence[Any]) -> list[list[Any]]:
    """The value of each variable on each of this worker's replicas."""
    return [[copy.numpy() for copy in _copies(v)] for v in variables]


def fit(variables: Sequence[Any], values: list[list[Any]]) -> bool:
    """Whether `values` were read from variables of these shapes."""
    shapes = [np.shape(each[0]) for each in values]
    return shapes == [tuple(variable.shape) for variable in variables]


def assign(variables: Sequence[Any], values: list[list[Any]]) -> None:
    """Undoes `read`. Further replicas get the first one's value."""
    for variable, saved in zip(variables, values):
        for index, copy in enumerate(_copies(variable)):
            copy.assign(saved[index if index < len(saved) else 0])
