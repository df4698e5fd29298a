"""One side of `graph_sweep`: answers its questions about the code that this process imports.

Each line of standard input is a question in JSON, and each answer is a pickle on a descriptor.
"""

import functools
import hashlib
import json
import os
import pickle
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from sweep import keras_sweep, law, readers, tf_cases

STATIC, UNKNOWN, RANK = "static", "unknown", "unknown rank"
# These name or number something, and say nothing of what an op does.
_LABELS = {"token", "shared_name", "container", "debug_name", "config_proto"}


def _nodes(nodes: Any, functions: dict[str, Any]) -> Iterator[Any]:
    places = {node.name: i for i, node in enumerate(nodes)}
    for node in nodes:
        sources = [x.partition(":") for x in node.input if x[0] != "^"]
        yield node.op, [(places.get(name), output) for name, _, output in sources]
        for key, value in sorted(node.attr.items()):
            called = [f.name for f in (value.func, *value.list.func) if f.name]
            for name in called:
                yield from _nodes(functions[name].node_def, functions)
            if not (called or key in _LABELS or key[0] == "_"):
                yield key, value.SerializeToString(deterministic=True)


def fingerprint(graph: Any) -> str:
    """Two graphs have the same one if they differ only in names."""
    proto = graph.as_graph_def()
    functions = {f.signature.name: f for f in proto.library.function}
    return hashlib.sha256(repr(list(_nodes(proto.node, functions))).encode()).hexdigest()


@functools.cache
def _makers() -> dict[str, Callable[..., law.Case]]:
    """By name, what makes a case. NumPy's behavior cannot be turned off, so its calls go last."""
    makers: dict[str, Callable[..., law.Case]] = {}
    for name, subject, cases in keras_sweep.subjects():
        for number, make in enumerate(cases):
            makers[f"{name}, case {number}"] = functools.partial(make, subject)
    for call in sorted(tf_cases.CALLS, key=lambda call: call.name.startswith(tf_cases.NUMPY)):
        makers[str(call)] = call.case
    return makers


@functools.lru_cache(maxsize=1)
def _case(name: str, hide_rank: bool = False, gradients: bool = False) -> law.Case:
    if name.startswith(tf_cases.NUMPY) and not hasattr(tf.Tensor, "astype"):
        tf.experimental.numpy.experimental_enable_numpy_behavior()
    case = _makers()[name](*((gradients, hide_rank) if name.startswith("tf.") else ()))
    case.reset()
    return case


def _subject(name: str, form: str, size: int, gradients: bool = False) -> readers.Subject:
    return readers.Subject(_case(name, form == RANK, gradients), size, form != STATIC)


def forms() -> list[tuple[str, str]]:
    """Outside `tf.image`, a function may ask for the rank."""
    return [
        (name, form)
        for name in _makers()
        for form in (STATIC, UNKNOWN, RANK)
        if form != RANK or name.startswith("tf.image.")
    ]


def trace(name: str, form: str, gradients: bool) -> str:
    """Static shapes are traced for XLA, so that a change that is made only there shows too."""
    subject = _subject(name, form, 0, gradients)
    return fingerprint(subject.traced(subject, form == STATIC).get_concrete_function().graph)


def holds(name: str, form: str, size: int) -> bool:
    subject = _subject(name, form, size)
    expected, actual = subject.run(subject), subject.run(subject.traced(subject))
    return not law._difference(expected, actual, subject.case.tolerance)


def read(name: str, form: str, size: int, reader: str) -> list[Any]:
    return readers.READERS[reader](_subject(name, form, size))


def main(descriptor: str) -> None:
    tf.get_logger().setLevel("ERROR")
    warnings.simplefilter("ignore")
    questions: dict[str, Any] = {f.__name__: f for f in (forms, trace, holds, read)}
    with os.fdopen(int(descriptor), "wb") as answers:
        for line in sys.stdin:
            question, *arguments = json.loads(line)
            try:
                answer = questions[question](*arguments), ""
            except Exception as error:  # noqa: BLE001 - the exception is the result.
                answer = None, law._describe(error)
            pickle.dump(answer, answers)
            answers.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
