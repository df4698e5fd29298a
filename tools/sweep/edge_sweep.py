"""Tests that a value or gradient that is finite eagerly is finite and close when compiled.

    PYTHONPATH=tools tfpatch run [--stock] -- python -m sweep.edge_sweep [PATTERN]

It fails if a call breaks that law and `LIMITS` does not say why, or if a limit no longer applies.
PATTERN selects calls by `name [dtype]`.
"""

import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from sweep import edge_cases
from sweep.edge_cases import Call

# Relative, and absolute for results below 1.
TOLERANCE = {"float16": 3e-2, "float32": 1e-3, "complex64": 1e-3, "float64": 1e-6}
GROUP = 10  # Calls that are compiled as one function, which saves most of the time.

# What still differs on patched code: a pattern for the lines that are printed, and why.
LIMITS = [
    (
        r"reduce_(std|variance).* xla: value differs .* for 0 at \S+e\+",
        "XLA rounds the mean of equal numbers otherwise, which shows where they are huge",
    ),
    (r"math\.igammac? \[float\d+\] xla: .* at 0, 0$", "XLA gives NaN outside the domain, a > 0"),
    (r"math\.pow \[complex64\] xla: .* at 0, ", "XLA gives NaN for 0 to a complex power"),
    (
        r"x \*\* 0.5 \[complex64\] traced: gradient .* at -1$",
        "Grappler turns the power into a root, which takes the other side of the branch cut",
    ),
]


class Example(NamedTuple):
    call: Call
    dtype: str
    inputs: list[Any]
    expected: dict[str, Any]


def _results(call: Call, inputs: Sequence[Any], zero: Any, gradients: bool) -> dict[str, Any]:
    """The value, and its gradients. `zero` is an argument so that no optimizer knows it."""
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        value = call.function(*inputs)
    results = {"value": value}
    if gradients:
        zeros = tf.fill(value.shape, tf.cast(zero, value.dtype))
        weight = 0.5 - 0.25j if value.dtype.is_complex else 0.5
        for name, upstream in (("gradient", zeros + weight), ("gradient of 0", zeros)):
            for i, gradient in enumerate(tape.gradient(value, inputs, upstream)):
                if gradient is not None:
                    results[f"{name} in {'xy'[i]}"] = tf.convert_to_tensor(gradient)
    return results


def example(call: Call, dtype: str) -> Example | None:
    """With the gradients if eager execution has them, or nothing if it does not take the dtype."""
    inputs = [tf.constant(x) for x in call.inputs(dtype)]
    for gradients in (True, False):
        try:
            return Example(call, dtype, inputs, _results(call, inputs, 0.0, gradients))
        except (tf.errors.OpError, LookupError, TypeError, ValueError):
            continue
    return None


def _run(examples: Sequence[Example], xla: bool) -> list[Any]:
    """Each example's results, or the error that it raises."""

    def together(inputs: Any, zero: Any) -> Any:
        pairs = zip(examples, inputs, strict=True)
        return [_results(e.call, x, zero, len(e.expected) > 1) for e, x in pairs]

    function = tf.function(together, jit_compile=xla, autograph=False)
    try:
        return function([e.inputs for e in examples], tf.constant(0.0))
    except tf.errors.OpError as error:
        if len(examples) == 1:
            return [error]
    half = len(examples) // 2
    return _run(examples[:half], xla) + _run(examples[half:], xla)


def _differences(e: Example, actual: Any) -> Iterator[str]:
    if isinstance(actual, Exception):
        if "No registered" not in str(actual):  # The other sweeps list the kernels that XLA lacks.
            yield f"raises {' '.join(str(actual).split())[:160]}"
        return
    for part, expected in e.expected.items():
        want, got = (np.atleast_1d(x).astype(np.complex128) for x in (expected, actual[part]))
        with np.errstate(all="ignore"):
            is_close = np.isclose(got, want, TOLERANCE[e.dtype], TOLERANCE[e.dtype])
        for kind, wrong in (("not finite", ~np.isfinite(got)), ("differs", np.isfinite(got))):
            places = np.argwhere(np.isfinite(want) & ~is_close & wrong)
            if len(places):
                at = tuple(places[0])
                arguments = ", ".join(_show(x.numpy()[at[0]]) for x in e.inputs)
                values = f"{_show(got[at])} for {_show(want[at])}"
                yield f"{part} {kind} in {len(places)}, as {values} at {arguments}"


def _show(x: Any) -> str:
    return " ".join(f"{z if z.imag else z.real:.4g}" for z in np.ravel(x).astype(complex))


def findings(examples: Sequence[Example]) -> Iterator[str]:
    for start in range(0, len(examples), GROUP):
        group = examples[start : start + GROUP]
        for mode in ("traced", "xla"):
            for e, actual in zip(group, _run(group, mode == "xla"), strict=True):
                for difference in _differences(e, actual):
                    yield f"{e.call.name} [{e.dtype}] {mode}: {difference}"


def main(pattern: str = "") -> int:
    tf.get_logger().setLevel("ERROR")
    examples = [
        found
        for dtype in edge_cases.DTYPES
        for call in edge_cases.CALLS
        if re.search(pattern, f"{call.name} [{dtype}]") and (found := example(call, dtype))
    ]
    if not examples:
        sys.exit(f"No call matches {pattern!r}.")
    surprises, met, failing = 0, set(), set()
    for line in findings(examples):
        known = [why for limit, why in LIMITS if re.search(limit, line)]
        met.update(known)
        failing.add(line.rpartition("] ")[0])
        surprises += not known
        print(line + (f" (a limit: {known[0]})" if known else ""), flush=True)
    if not pattern:
        for why in {why for _, why in LIMITS} - met:
            print(f"No longer a limit: {why}")
            surprises += 1
    print(f"\n{len(failing)} of {len(examples)} pairs of a call and a dtype differ somewhere.")
    return int(bool(surprises))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
