"""What rounding explains: controls start a few ulps away, and a run may go a margin further."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

CONTROLS = 3
# How many times the controls' largest gap still counts as the same order of magnitude.
MARGIN = 10
EPSILON = {"float32": 2.0**-23, "float64": 2.0**-52}
HALF_EPSILON = {"float16": 2.0**-10, "bfloat16": 2.0**-7}


def nudged(values: Any, rng: Any, ulps: float = 1) -> Any:
    """`values`, each moved up or down by so many units in its last place."""
    towards = rng.choice([-np.inf, np.inf], values.shape).astype(values.dtype)
    moved = values + (np.nextafter(values, towards) - values) * ulps
    return np.where(np.isfinite(moved), moved, values).astype(values.dtype)


def nudges(epsilon: float) -> list[int]:
    """The controls' sizes in ulps.

    In full precision, rounding now and then tips one ReLU over, which moves a gradient far more
    than rounding does. One-ulp controls would often miss that. In half precision it is the rule.
    """
    return [1] * CONTROLS + [1 if epsilon > EPSILON["float32"] else 32] * CONTROLS


def norm(values: Any) -> float:
    values = np.asarray(values, "float64")
    return float(np.linalg.norm(values[np.isfinite(values)]))


def distance(values: Any, plain: Any) -> float:
    """The norm of the difference. Infinities and NaNs have to be in the same places."""
    a, b = np.asarray(values, "float64"), np.asarray(plain, "float64")
    if a.shape != b.shape or (np.isfinite(a) != np.isfinite(b)).any():
        return math.inf
    finite = np.isfinite(b)
    same = np.array_equal(a[~finite], b[~finite], equal_nan=True)
    return norm(a[finite] - b[finite]) if same else math.inf


def gap(values: Any, plain: Any) -> float:
    return distance(values, plain) / (norm(plain) or norm(values) or 1)


def allowance(controls: Iterable[float], least: float, size: int = 1) -> float:
    """How far a run may go, given how far the controls went.

    A norm over many values varies little from one control to the next, and needs less margin.
    """
    return (MARGIN if size < 32 else 3) * max([least, *filter(math.isfinite, controls)])
