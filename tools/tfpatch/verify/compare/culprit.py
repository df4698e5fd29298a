"""Names the op at which a function's results part from the eager ones."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.framework import op_def_library, op_def_registry

from tfpatch.verify import places
from tfpatch.verify.compare.tensors import close, is_data
from tfpatch.verify.snapshot import each_op


class Op(NamedTuple):
    kind: str
    inputs: Any
    attributes: Any
    outputs: Any
    line: str


def recorded(call: Callable[[], Any]) -> list[Op]:
    ops: list[Op] = []
    with each_op(lambda *op: ops.append(Op._make([*op, places.caller()]))):
        call()
    return [op for op in ops if op.outputs and all(map(is_data, op.outputs))]


def first_unmatched(eager: list[Op], others: list[Op]) -> Op | None:
    """The first op of a line whose result no tensor of that line has in the other run."""
    for line, group in itertools.groupby(eager, lambda op: op.line):
        ops, there, off = [*group], [other for other in others if other.line == line], []
        for op in ops:
            peers = [other for other in there if other.kind == op.kind] or there
            off += [op] * (not any(close(peer.outputs[0], op.outputs[0]) for peer in peers))
        if there and off and off[-1] is ops[-1]:
            return off[0]
    return None


def _again(op: Op, inputs: Sequence[Any]) -> list[Any]:
    attributes = dict(zip(op.attributes[::2], op.attributes[1::2], strict=True))
    definition, rest = op_def_registry.get(op.kind).input_arg, iter(inputs)
    inferred = {n for a in definition for n in (a.type_attr, a.number_attr, a.type_list_attr)}
    arguments = {name: value for name, value in attributes.items() if name not in inferred}
    for arg in definition:
        count = attributes.get(arg.number_attr) or len(attributes.get(arg.type_list_attr, ()))
        arguments[arg.name] = [*itertools.islice(rest, count)] if count else next(rest)
    # `tf.raw_ops` has other names for some arguments, such as a reduction's axes.
    return tf.nest.flatten(op_def_library.apply_op(op.kind, **arguments))


class Replay:
    """Compiles the eager ops that lead to one op. Constants stay so, and fold as they did.

    Args:
        eager: The recorded ops.
        inputs: The function's own.
        xla: Whether to compile with XLA, or only to trace.
        raises: Whether the difference that is sought is an error.
    """

    def __init__(self, eager: list[Op], inputs: list[Any], xla: bool, raises: bool) -> None:
        self.xla, self.raises = xla, raises
        self.ops: list[Op] = []
        self.fed = list(inputs)  # And what is read from variables, or drawn.
        self.maker: dict[int, int] = {}
        for op in eager:
            reads = any(isinstance(t, tf.Tensor) and not is_data(t) for t in op.inputs)
            if hasattr(tf.raw_ops, op.kind) and not reads:
                self.maker |= dict.fromkeys(map(id, op.outputs), len(self.ops))
                self.ops.append(op)
            else:
                self.fed += op.outputs

    def _leading_to(self, ends: Sequence[int]) -> set[int]:
        found = {*ends}
        for index in range(max(ends), -1, -1):
            inputs = self.ops[index].inputs if index in found else []
            found |= {self.maker[id(t)] for t in inputs if id(t) in self.maker}
        return found

    def _differing(self, ends: Sequence[int], alone: bool = False) -> list[int]:
        """Those of `ends` that differ. `alone` feeds them their recorded inputs."""
        steps = ends if alone else sorted(self._leading_to(ends))
        fed = [t for i in ends for t in self.ops[i].inputs if is_data(t)] if alone else self.fed

        def run(given: list[Any]) -> list[Any]:
            known = dict(zip(map(id, fed), given, strict=True))
            for op in (self.ops[index] for index in steps):
                new = [t for t in op.inputs if is_data(t) and id(t) not in known]
                known |= {id(t): tf.constant(t.numpy(), t.dtype) for t in new}
                outputs = _again(op, [known.get(id(t), t) for t in op.inputs])
                known |= zip(map(id, op.outputs), outputs, strict=False)
            return [[known[id(t)] for t in self.ops[index].outputs] for index in ends]

        try:
            got = tf.function(run, autograph=False, jit_compile=self.xla or None)(fed)
        except (tf.errors.OpError, TypeError, ValueError) as error:
            return [*ends] if self.raises and isinstance(error, tf.errors.OpError) else []
        pairs = zip(ends, got, strict=True)
        off = [i for i, values in pairs if not all(map(close, values, self.ops[i].outputs))]
        return [] if self.raises else off

    def first(self, returned: list[Any]) -> Op | None:
        """Halves the ops that lead to a wrong result, until one is left whose inputs are right."""
        used = {self.maker.get(id(t)) for op in self.ops for t in op.inputs}
        ends = [self.maker[id(t)] for t in returned if id(t) in self.maker]
        ends += sorted({*range(len(self.ops))} - used - {*ends})
        wrong = [] if self.raises or not ends else self._differing(ends)
        if not wrong:
            alone = functools.partial(self._differing, alone=True)
            return next((op for i, op in enumerate(self.ops) if self.xla and alone([i])), None)
        suspects = self._leading_to(wrong[:1])
        while len(suspects) > 1:
            middle = sorted(suspects)[(len(suspects) - 1) // 2]
            before = self._leading_to([middle])
            suspects = suspects & before if self._differing([middle]) else suspects - before
        return self.ops[suspects.pop()]
