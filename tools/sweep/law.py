"""The law: what works eagerly gives the same result in a `tf.function`, and under XLA."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import tensorflow as tf

Verdict = Literal["holds", "differs", "raises", "no kernel", "bad case"]


class Mode(NamedTuple):
    unknown: bool
    xla: bool
    sizes: tuple[int, ...]  # These all go through one trace.


# XLA compiles anew for each size, so one size is a whole test of it.
MODES = {
    "static": Mode(unknown=False, xla=False, sizes=(0,)),
    "unknown": Mode(unknown=True, xla=False, sizes=(0, 1)),
    "xla": Mode(unknown=False, xla=True, sizes=(0,)),
    "xla unknown": Mode(unknown=True, xla=True, sizes=(1,)),
}

_NO_KERNEL = re.compile(r"No registered '(\w+)' OpKernel for '?XLA_\w+_JIT")


@dataclasses.dataclass(frozen=True)
class Case:
    function: Callable[..., Any]
    # The arrays to call it with, at size 0 or 1. Their ranks and dtypes are the same at both.
    inputs: Callable[[int], Sequence[Any]]
    # By position of the input, the axes that it may need: those of weights, or of a result count.
    known: Mapping[int, Sequence[int]] = dataclasses.field(default_factory=dict)
    # Runs before each call, to put back seeds and other state.
    reset: Callable[[], object] = lambda: None
    # XLA draws other values from a seed, so there only shapes and dtypes are compared.
    random: bool = False
    tolerance: float = 1e-4


class Outcome(NamedTuple):
    verdict: Verdict
    detail: str = ""  # For "no kernel", the name of the op.

    @property
    def lawful(self) -> bool:
        return self.verdict in ("holds", "no kernel")


def _call(case: Case, function: Callable[..., Any], inputs: Sequence[Any]) -> list[Any]:
    case.reset()
    results = tf.nest.flatten(function(*inputs))
    return [np.asarray(tf.convert_to_tensor(x)) for x in results if x is not None]


def _signature(case: Case, inputs: Sequence[Any]) -> list[Any]:
    specs = []
    for position, x in enumerate(inputs):
        known = {axis % x.shape.rank for axis in case.known.get(position, ())}
        shape = [dim if axis in known else None for axis, dim in enumerate(x.shape)]
        specs.append(tf.TensorSpec(shape, x.dtype))
    return specs


def _difference(expected: list[Any], actual: list[Any], tolerance: float | None) -> str:
    """How the results differ, or nothing. Without a tolerance, values are not compared."""
    if len(actual) != len(expected):
        return f"{len(actual)} results, not {len(expected)}"
    for want, got in zip(expected, actual, strict=True):
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            return f"{got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
        if tolerance is None:
            continue
        if want.dtype.kind in "biuOS":
            same = np.array_equal(got, want)
        else:
            wide = [x.astype(np.complex128) for x in (got, want)]
            same = np.allclose(wide[0], wide[1], tolerance, tolerance, equal_nan=True)
        if not same:
            return "other values"
    return ""


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


def _outcome(case: Case, mode: Mode, inputs: list[Any], expected: list[Any]) -> Outcome:
    # AutoGraph leaves TensorFlow's and Keras's own code alone, so it would only cost time.
    function = tf.function(
        lambda *args: case.function(*args),
        input_signature=_signature(case, inputs[0]) if mode.unknown else None,
        jit_compile=mode.xla,
        autograph=False,
    )
    tolerance = None if mode.xla and case.random else case.tolerance
    for size in mode.sizes:
        try:
            actual = _call(case, function, inputs[size])
        except Exception as error:  # noqa: BLE001 - the exception is the result.
            if missing := _NO_KERNEL.search(str(error)):
                return Outcome("no kernel", missing[1])
            return Outcome("raises", _describe(error))
        if difference := _difference(expected[size], actual, tolerance):
            return Outcome("differs", difference)
    return Outcome("holds")


def check(case: Case, modes: Sequence[str] = tuple(MODES)) -> dict[str, Outcome]:
    """Compares each mode with eager execution. A case that fails eagerly is a bad case."""
    try:
        inputs = [[tf.constant(x) for x in case.inputs(size)] for size in (0, 1)]
        expected = [_call(case, case.function, arrays) for arrays in inputs]
    except Exception as error:  # noqa: BLE001 - the exception is the result.
        return dict.fromkeys(modes, Outcome("bad case", _describe(error)))
    return {name: _outcome(case, MODES[name], inputs, expected) for name in modes}
