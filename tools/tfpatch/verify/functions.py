"""`tfpatch.compare`: one function, run eagerly, traced, with unknown dimensions and under XLA."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry
from tensorflow.python.util import nest

from tfpatch.verify import drift, places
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


class _Op(NamedTuple):
    kind: str
    inputs: Any
    attributes: Any
    outputs: Any
    line: str


def _is_data(tensor: Any) -> bool:
    return isinstance(tensor, tf.Tensor) and tensor.dtype not in (tf.resource, tf.variant)


def _array(value: Any) -> Any:
    value = tf.constant(str(value)) if value is None or isinstance(value, str) else value
    return np.asarray(value.numpy() if tf.is_tensor(value) else value)


def _distance(a: Any, b: Any) -> float:
    a, b = _array(a), _array(b)
    if {a.dtype.kind, b.dtype.kind} & {*"OSUib"} and not {a.dtype.kind, b.dtype.kind} & {*"fV"}:
        return 0 if np.array_equal(a, b) else math.inf
    return drift.distance([a.real, a.imag], [b.real, b.imag])


def _size(value: Any) -> float:
    value = _array(value)
    return drift.norm(abs(value)) if value.dtype.kind in "fcV" else 0


def _epsilon(values: Any) -> float:
    names = [value.dtype.name for value in values]
    return max([drift.EPSILON["float32"], *(drift.HALF_EPSILON.get(name, 0) for name in names)])


def _close(a: Any, b: Any) -> bool:
    return _distance(a, b) <= max(1e-4, drift.MARGIN * _epsilon([b])) * _size(b)


def _parts(value: Any, plain: Any) -> list[Any]:
    """Its small values and its large ones, such as masked logits, which would hide the others."""
    if value.shape != plain.shape or not _size(plain):
        return [value, value]
    return [value[abs(plain) < 1e4], value[~(abs(plain) < 1e4)]]


def _recorded(call: Callable[[], Any]) -> list[_Op]:
    ops: list[_Op] = []
    with each_op(lambda *op: ops.append(_Op._make([*op, places.caller()]))):
        call()
    return [op for op in ops if op.outputs and all(map(_is_data, op.outputs))]


def _alone_under_xla(op: _Op) -> Any:
    """Runs one op on its recorded inputs. Integers may be shapes, which XLA needs as constants."""
    attributes = dict(zip(op.attributes[::2], op.attributes[1::2], strict=True))
    definition = op_def_registry.get(op.kind)
    inferred = {
        n for a in definition.input_arg for n in (a.type_attr, a.number_attr, a.type_list_attr)
    }
    arguments = {name: value for name, value in attributes.items() if name not in inferred}

    @tf.function(jit_compile=True, autograph=False)
    def run(inputs: list[Any]) -> Any:
        rest = iter(inputs)
        for arg in definition.input_arg:
            count = attributes.get(arg.number_attr) or len(attributes.get(arg.type_list_attr, ()))
            arguments[arg.name] = [*itertools.islice(rest, count)] if count else next(rest)
        return tf.nest.flatten(getattr(tf.raw_ops, op.kind)(**arguments))

    return run([tf.convert_to_tensor(tensor) for tensor in op.inputs])


def _first_under_xla(eager: list[_Op]) -> _Op | None:
    for op in eager:
        if hasattr(tf.raw_ops, op.kind) and all(map(_is_data, op.inputs)):
            try:
                if not all(map(_close, _alone_under_xla(op), op.outputs)):
                    return op
            except (tf.errors.OpError, TypeError, ValueError):
                continue  # The whole function has compiled, so its graph has no such op.
    return None


def _first_unmatched(eager: list[_Op], others: list[_Op]) -> _Op | None:
    """The first op of a line whose result no tensor of that line has in the other run."""
    for line, group in itertools.groupby(eager, lambda op: op.line):
        ops, there, off = [*group], [other for other in others if other.line == line], []
        for op in ops:
            peers = [other for other in there if other.kind == op.kind] or there
            off += [op] * (not any(_close(peer.outputs[0], op.outputs[0]) for peer in peers))
        if there and off and off[-1] is ops[-1]:
            return off[0]
    return None


def compare(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Comparison:
    leaves = tf.nest.flatten([args, kwargs])
    at = [i for i, leaf in enumerate(leaves) if _is_data(leaf) or isinstance(leaf, np.ndarray)]
    tensors = [tf.convert_to_tensor(leaves[i]) for i in at]

    def call(*values: Any) -> Any:
        given = dict(zip(at, values, strict=True))
        filled = [given.get(i, leaf) for i, leaf in enumerate(leaves)]
        positional, named = tf.nest.pack_sequence_as([args, kwargs], filled)
        return fn(*positional, **named)

    def eagerly(*values: Any) -> Any:
        before = tf.config.functions_run_eagerly()
        tf.config.run_functions_eagerly(True)  # Those inside `fn`, or `fn` itself.
        try:
            return call(*values)
        finally:
            tf.config.run_functions_eagerly(before)

    def in_mode(mode: str, body: Callable[..., Any]) -> Any:
        shapes = [[None] * t.shape.rank if "unknown" in mode else t.shape for t in tensors]
        specs = [tf.TensorSpec(shape, t.dtype) for shape, t in zip(shapes, tensors, strict=True)]
        return tf.function(body, specs, autograph=body is call, jit_compile=mode == "XLA" or None)

    def results(function: Callable[..., Any], ulps: int = 0) -> list[Any]:
        """What it returns, and its change to each variable that it touches."""
        snapshot.restore()

        def moved(value: Any) -> Any:
            if not (ulps and value.dtype.is_floating):
                return value
            nudged = drift.nudged(_array(value), rng, ulps)
            # Whole numbers are often meant exactly: 0 and 1 stay, and a cast gives the others back.
            stays = (value == tf.round(value)) & ((abs(value) <= 1) | (abs(nudged) < abs(value)))
            return tf.where(stays, value, nudged)

        for variable in touched:
            variable.assign(moved(variable.read_value()))
        before = [variable.numpy() for variable in touched]
        returned = function(*map(moved, tensors))
        paths = str([path for path, _ in nest.flatten_with_tuple_paths(returned)])
        after = [(v.numpy(), old) for v, old in zip(touched, before, strict=True)]
        changes = [a - b if _size(a) and a.shape == b.shape else a for a, b in after]
        return [*map(_array, [paths, *tf.nest.flatten(returned, expand_composites=True), *changes])]

    def locate(mode: str) -> _Op | None:
        snapshot.restore()
        if mode == "XLA" and outcomes["traced"].agrees:
            return _first_under_xla(eager)
        if mode == "repeated":
            return _first_unmatched(eager, _recorded(lambda: eagerly(*tensors)))
        traced: list[_Op] = []

        def every_tensor(*values: Any) -> list[Any]:
            ops = _recorded(lambda: tf.autograph.to_graph(call)(*values))
            graph = tf.compat.v1.get_default_graph()
            traced[:] = [op for op in ops if getattr(op.outputs[0], "graph", None) is graph]
            return [op.outputs[:1] for op in traced]

        values = in_mode("traced" if mode == "XLA" else mode, every_tensor)(*tensors)
        pairs = zip(traced, values, strict=True)
        return _first_unmatched(eager, [op._replace(outputs=value) for op, value in pairs])

    snapshot, rng, handles = Snapshot(), np.random.default_rng(0), set[int]()
    outcomes: dict[str, Outcome] = {}
    try:
        with snapshot.noting_new_variables(), each_op(lambda *op: handles.update(map(id, op[1]))):
            eagerly(*tensors)  # This builds what is not yet built.
        touched = [*{id(v.handle): v for v in variables() if id(v.handle) in handles}.values()]
        snapshot.restore()
        eager = _recorded(functools.partial(eagerly, *tensors))
        plain = results(eagerly)
        epsilon = _epsilon(op.outputs[0] for op in eager)
        controls = [results(eagerly, ulps) for ulps in drift.nudges(epsilon)]
        # A change is rounded to the precision of its variable.
        floors = [0.0] * (len(plain) - len(touched)) + [_epsilon([v]) * _size(v) for v in touched]
        for mode in MODES:
            try:
                got = results(eagerly if mode == "repeated" else in_mode(mode, call))
            except Exception as error:  # noqa: BLE001 - That is the finding.
                it = places.failure(error)
                op, line = it["op"] or None, it["line"] or None
                outcomes[mode] = Outcome(mode, False, None, op, line, it["message"])
                continue
            agrees, gap = len(got) == len(plain), 0 if len(got) == len(plain) else math.inf
            # Controls of a function that does not repeat would excuse anything.
            trusted = controls if mode != "repeated" and outcomes["repeated"].agrees else []
            for floor, *runs in zip(floors, plain, got, *trusted, strict=False):
                for right, value, *noise in zip(*(_parts(r, runs[0]) for r in runs), strict=True):
                    least = floor + max(drift.nudges(epsilon)) * epsilon * _size(right)
                    allowed = drift.allowance([_distance(n, right) for n in noise], least)
                    agrees &= _distance(value, right) <= allowed
                    gap = max(gap, _distance(value, right) / (_size(right) or 1))
            first = None if agrees else locate(mode)
            outcomes[mode] = Outcome(mode, agrees, gap, first and first.kind, first and first.line)
    finally:
        snapshot.restore()
    return Comparison(tuple(outcomes.values()))
