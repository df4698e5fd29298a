"""Inputs for the Keras cases, written as shapes whose dimensions all differ."""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

# Each letter's size in the two calls of a case. Capitals are for dimensions that must stay alike.
SIZES = {
    "a": (2, 3),
    "b": (5, 4),
    "c": (3, 7),
    "d": (4, 2),
    "e": (6, 8),  # Even.
    "h": (9, 12),
    "w": (11, 10),
    "n": (128, 100),  # As in a real image.
    "C": (3, 3),
    "F": (6, 6),
}


class Array(NamedTuple):
    """`dims` has a letter of `SIZES` or a digit for each axis. The law lets a capital be known."""

    dims: str
    fill: Callable[[Any], Any] = lambda uniform: uniform
    dtype: str = "float32"

    def make(self, size: int, position: int) -> Any:
        shape = [int(d) if d.isdigit() else SIZES[d][size] for d in self.dims]
        random = np.random.RandomState(zlib.crc32(f"{shape}{position}".encode()))
        return np.asarray(self.fill(random.uniform(0.05, 0.95, shape))).astype(self.dtype)

    @property
    def known(self) -> list[int]:
        return [axis for axis, d in enumerate(self.dims) if d.isupper()]


def signed(dims: str) -> Array:
    return Array(dims, lambda x: 6 * x - 3)


def ints(dims: str, below: int = 9, dtype: str = "int32") -> Array:
    return Array(dims, lambda x: x * below, dtype)


def bools(dims: str) -> Array:
    return Array(dims, lambda x: x > 0.3, "bool")


def nans(dims: str) -> Array:
    return Array(dims, lambda x: np.where(x > 0.8, np.nan, x))


def ascending(dims: str) -> Array:
    return Array(dims, np.sort)


def definite(dims: str) -> Array:
    return Array(dims, lambda x: x @ x.swapaxes(-1, -2) + np.eye(x.shape[-1]))


def pixels(dims: str) -> Array:
    return Array(dims, lambda x: 255 * x)


def words(dims: str) -> Array:
    return Array(dims, lambda x: np.array(["a", "b c", "d"])[(3 * x).astype(int)], "S")


def arrays(*inputs: Array | str) -> dict[str, Any]:
    """The `inputs` and `known` of a case."""
    specs = [Array(x) if isinstance(x, str) else x for x in inputs]
    return {
        "inputs": lambda size: [x.make(size, i) for i, x in enumerate(specs)],
        "known": {i: x.known for i, x in enumerate(specs)},
    }
