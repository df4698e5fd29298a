"""Runs a function in each mode, and judges its results and what it leaves in variables."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.util import nest

from tfpatch.verify import drift, places
from tfpatch.verify.compare import culprit, tensors
from tfpatch.verify.compare.culprit import Op
from tfpatch.verify.snapshot import Snapshot, each_op, variables

MODES = ("repeated", "traced", "unknown dimensions", "XLA")


@dataclass(frozen=True)
class Outcome:
    """One mode against eager execution. `gap` is relative; `line` is `file:number`."""

    mode: str
    agrees: bool
    gap: float | None = None
    op: str | None = None
    line: str | None = None
    error: str | None = None

    def __str__(self) -> str:
        if self.agrees:
            return f"{self.mode}: the same up to rounding ({self.gap:.0e})"
        how = f"raises {self.error}" if self.error else f"differs by {self.gap:.2g}"
        where = f", first in {self.op}" * bool(self.op) + f" at {self.line}" * bool(self.line)
        return f"{self.mode}: {how}{where}"


@dataclass(frozen=True)
class Comparison:
    """True if every mode gives the eager results, and leaves the same in the variables."""

    outcomes: tuple[Outcome, ...]

    def __bool__(self) -> bool:
        return all(outcome.agrees for outcome in self.outcomes)

    def __str__(self) -> str:
        return "\n".join(map(str, self.outcomes))


def compare(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Comparison:
    found: list[Any] = []
    tensors.with_inputs(found.append, [args, kwargs])
    inputs = [tf.constant(each) if isinstance(each, np.ndarray) else each for each in found]

    def call(*values: Any) -> Any:
        positional, named = fill(values)
        return comparable(fn(*positional, **named))

    @tf.autograph.experimental.do_not_convert
    def fill(values: Any) -> Any:
        rest = iter(values)
        return tensors.with_inputs(lambda _: next(rest), [args, kwargs])

    comparable = tf.autograph.experimental.do_not_convert(tensors.comparable)

    def eagerly(*values: Any) -> Any:
        before = tf.config.functions_run_eagerly()
        tf.config.run_functions_eagerly(True)  # Those inside `fn`, or `fn` itself.
        try:
            return call(*values)
        finally:
            tf.config.run_functions_eagerly(before)

    def in_mode(mode: str, body: Callable[..., Any]) -> Any:
        specs = [tf.type_spec_from_value(each) for each in inputs]
        specs = [spec._with_tensor_ranks_only() if "unknown" in mode else spec for spec in specs]
        return tf.function(body, specs, autograph=body is call, jit_compile=mode == "XLA" or None)

    def results(function: Callable[..., Any], ulps: int = 0) -> list[Any]:
        """What it returns, and its change to each variable that it touches."""
        snapshot.restore()

        def moved(value: Any) -> Any:
            if not (ulps and value.dtype.is_floating):
                return value
            nudged = drift.nudged(tensors.array(value), rng, ulps)
            # Whole numbers are often meant exactly: 0 and 1 stay, and a cast gives the others back.
            stays = (value == tf.round(value)) & ((abs(value) <= 1) | (abs(nudged) < abs(value)))
            return tf.where(stays, value, nudged)

        for variable in touched:
            variable.assign(moved(variable.read_value()))
        before = [variable.numpy() for variable in touched]
        returned = function(*tf.nest.map_structure(moved, inputs, expand_composites=True))
        paths = str([path for path, _ in nest.flatten_with_tuple_paths(returned)])
        after = [(v.numpy(), old) for v, old in zip(touched, before, strict=True)]
        changes = [a - b if tensors.size(a) and a.shape == b.shape else a for a, b in after]
        return [
            *map(
                tensors.array, [paths, *tf.nest.flatten(returned, expand_composites=True), *changes]
            )
        ]

    def in_trace(mode: str) -> Op | None:
        """Finds what the function's own Python does otherwise when it is traced."""
        traced: list[Op] = []

        def every_tensor(*values: Any) -> list[Any]:
            ops = culprit.recorded(lambda: tf.autograph.to_graph(call)(*values))
            graph = tf.compat.v1.get_default_graph()
            traced[:] = [op for op in ops if getattr(op.outputs[0], "graph", None) is graph]
            return [op.outputs[:1] for op in traced]

        values = in_mode(mode, every_tensor)(*inputs)
        pairs = zip(traced, values, strict=True)
        return culprit.first_unmatched(eager, [op._replace(outputs=value) for op, value in pairs])

    def locate(mode: str, raises: bool = False) -> Op | None:
        snapshot.restore()
        if mode == "repeated":
            return culprit.first_unmatched(eager, culprit.recorded(lambda: eagerly(*inputs)))
        flat, ends = (tf.nest.flatten(each, expand_composites=True) for each in (inputs, returned))
        xla = mode == "XLA"
        by_python = not (raises or (xla and outcomes["traced"].agrees))
        first = in_trace("traced" if xla else mode) if by_python else None
        return first or culprit.Replay(eager, flat, xla, raises).first(ends)

    snapshot, rng, handles = Snapshot(), np.random.default_rng(0), set[int]()
    outcomes: dict[str, Outcome] = {}
    try:
        with snapshot.noting_new_variables(), each_op(lambda *op: handles.update(map(id, op[1]))):
            eagerly(*inputs)  # This builds what is not yet built.
        touched = [*{id(v.handle): v for v in variables() if id(v.handle) in handles}.values()]
        snapshot.restore()
        returned: list[Any] = []
        eager = culprit.recorded(lambda: returned.append(eagerly(*inputs)))
        plain = results(eagerly)
        epsilon = tensors.epsilon(op.outputs[0] for op in eager)
        controls = [results(eagerly, ulps) for ulps in drift.nudges(epsilon)]
        # A change is rounded to the precision of its variable.
        floors = [0.0] * (len(plain) - len(touched)) + [
            tensors.epsilon([v]) * tensors.size(v) for v in touched
        ]
        for mode in MODES:
            try:
                got = results(eagerly if mode == "repeated" else in_mode(mode, call))
            except Exception as error:  # noqa: BLE001 - That is the finding.
                it = places.failure(error)
                op, line = it["op"] or None, it["line"] or None
                by_xla = mode == "XLA" and isinstance(error, tf.errors.OpError)
                if by_xla and not op and (first := locate(mode, raises=True)):
                    op, line = first.kind, first.line
                outcomes[mode] = Outcome(mode, False, None, op, line, it["message"])
                continue
            agrees, gap = len(got) == len(plain), 0 if len(got) == len(plain) else math.inf
            # Controls of a function that does not repeat would excuse anything.
            trusted = controls if mode != "repeated" and outcomes["repeated"].agrees else []
            for floor, *runs in zip(floors, plain, got, *trusted, strict=False):
                for right, value, *noise in zip(
                    *(tensors.parts(r, runs[0]) for r in runs), strict=True
                ):
                    least = floor + max(drift.nudges(epsilon)) * epsilon * tensors.size(right)
                    allowed = drift.allowance([tensors.distance(n, right) for n in noise], least)
                    agrees &= tensors.distance(value, right) <= allowed
                    gap = max(gap, tensors.distance(value, right) / (tensors.size(right) or 1))
            first = None if agrees else locate(mode)
            outcomes[mode] = Outcome(mode, agrees, gap, first and first.kind, first and first.line)
    finally:
        snapshot.restore()
    return Comparison(tuple(outcomes.values()))
