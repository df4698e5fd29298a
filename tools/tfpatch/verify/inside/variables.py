"""Stores, nudges and sketches variables, with room for only one of them at a time."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfpatch import Error
from tfpatch.verify import drift
from tfpatch.verify.inside.state import PLAN

_BUCKETS = 64
_CHUNK = _BUCKETS * 4093


def _values(variable: Any) -> Any:
    return np.asarray(tf.convert_to_tensor(variable)._numpy())  # `numpy` would copy.


@functools.cache
def _signs() -> Any:
    return np.random.default_rng(0).choice([-1.0, 1.0], _CHUNK)


def sketch(variable: Any) -> Any:
    """Sums of its values with random signs. They keep norms and differences, in little room."""
    values, sums = _values(variable).ravel(), np.zeros(_BUCKETS)
    for start in range(0, values.size, _CHUNK):
        chunk = values[start : start + _CHUNK].astype("float64")
        chunk *= _signs()[: chunk.size]
        sums += np.pad(chunk, (0, -chunk.size % _BUCKETS)).reshape(-1, _BUCKETS).sum(0)
    return sums


def nudge(variables: Sequence[Any], ulps: float, epsilon: float, seed: int) -> None:
    """Moves each value by so many units in the last place of the dtype that has `epsilon`."""
    rng = np.random.default_rng(seed)
    for variable in variables:
        values = _values(variable).flatten()
        coarser = max(epsilon / float(np.spacing(values.dtype.type(1))), 1)
        for start in range(0, values.size, _CHUNK):
            chunk = values[start : start + _CHUNK]
            chunk[:] = drift.nudged(chunk, rng, ulps * coarser)
        variable.assign(values.reshape(tuple(variable.shape)))


def save(name: str, variables: Sequence[Any]) -> None:
    with Path(PLAN.scratch, name).open("wb") as file:
        np.save(file, len(variables))
        for values in map(_values, variables):
            np.save(
                file, values.view(f"u{values.itemsize}") if values.dtype.kind == "V" else values
            )


def count(name: str) -> int:
    return int(np.load(Path(PLAN.scratch, name)))


def load(name: str, variables: Sequence[Any]) -> None:
    other = Error("the script builds a model with other variables than in its first run")
    with Path(PLAN.scratch, name).open("rb") as file:
        if np.load(file) != len(variables):
            raise other
        for variable in variables:
            values, dtype = np.load(file, allow_pickle=True), tf.as_dtype(variable.dtype)
            if not tf.TensorShape(variable.shape).is_compatible_with(values.shape):
                raise other
            as_bits = values.dtype.kind == "u"  # NumPy's files lack bfloat16 and its kin.
            variable.assign(values.view(dtype.as_numpy_dtype) if as_bits else values)
