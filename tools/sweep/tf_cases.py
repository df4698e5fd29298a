"""Reads tf_cases.txt: the calls of TensorFlow's sweep.

Under a `[namespace]`, a line `names: call; call` makes each call of each name, and
`names: - reason` says why they have none. A call is Python, with these names:

- `f` is the function.
- `R_abc` is an input. The first letter is its kind in `_KINDS`, and each further one is a dimension
  of `_DIMENSIONS`, or a digit for that size. A capital marks one that the function may need while
  tracing. `R_abc_2` is another such input.
- `T(3)` is an input with that value: a tensor where a number is usual.
- `seeded(...)` marks a random result, and `_HELPERS` has the rest.
"""

import ast
import inspect
import operator
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from sweep import law

NAMESPACES = ("tf.math", "tf.nn", "tf.image", "tf.signal", "tf.linalg", "tf")
NUMPY = "tf.experimental.numpy"

# At the two sizes. All differ, and a matrix `bc` is tall at one size and wide at the other.
_DIMENSIONS = {"a": (2, 3), "b": (5, 4), "c": (4, 7), "d": (3, 2), "h": (8, 11), "w": (10, 9)}
_INPUT = re.compile(r"\b[A-Z]_[a-zA-Z\d]+(?:_\d)?\b")
_TENSOR = re.compile(r"\bT\(([^()]*)\)")


def _positive_definite(x: Any) -> Any:
    return x @ np.swapaxes(x, -1, -2) / x.shape[-1] + np.eye(x.shape[-1])


# Each is made from values that are uniform in [0, 1).
_KINDS: dict[str, Callable[[Any], Any]] = {
    "R": lambda u: np.float32(2 * u - 1),
    "P": lambda u: np.float32(0.1 + 0.8 * u),
    "D": lambda u: 2 * u - 1,
    "C": lambda u: np.complex64(2 * u - 1 + 1j * np.sin(99 * u)),
    "S": lambda u: np.float32(_positive_definite(2 * u - 1)),
    "B": lambda u: u < 0.6,
    "I": lambda u: np.int32(2 * u),
    "L": lambda u: np.int64(2 * u),
    "N": lambda u: np.int32(1 + 8 * u),
    "U": lambda u: np.uint8(256 * u),
}


def _after(op: Any, x: Any) -> Any:
    with tf.control_dependencies([] if op is None else [op]):
        return tf.identity(x)


_HELPERS = {
    "tf": tf,
    "np": np,
    "dim": lambda x, axis: tf.shape(x)[axis],
    "after": _after,
    "seeded": lambda result: result,
    # The vectors of a decomposition are only defined up to their signs.
    "absolute": lambda result: tf.nest.map_structure(tf.abs, result),
}


def resolve(name: str) -> Any:
    return operator.attrgetter(name.removeprefix("tf."))(tf)


def _array(name: str, size: int) -> Any:
    kind, dims = name.split("_")[:2]
    shape = [int(d) if d.isdigit() else _DIMENSIONS[d.lower()][size] for d in dims]
    return _KINDS[kind](np.random.default_rng(zlib.crc32(name.encode())).random(shape))


def _dense(x: Any) -> Any:
    return tf.sparse.to_dense(x) if isinstance(x, tf.SparseTensor) else tf.convert_to_tensor(x)


def _claimed_shape(x: Any) -> Any:
    """The shape as later code sees it: a static dimension that is wrong misleads that code."""
    if not x.shape.rank:
        return tf.shape(x)
    return tf.stack([tf.shape(x)[i] if n is None else n for i, n in enumerate(x.shape)])


def _is_inexact(x: Any) -> bool:
    return x.dtype.is_floating or x.dtype.is_complex


def _with_gradients(function: Callable[..., Any], count: int, *inputs: Any) -> Any:
    """The results, and their gradients in the first `count` inputs."""
    sources = list(filter(_is_inexact, inputs[:count]))
    with tf.GradientTape() as tape:
        tape.watch(sources)
        results = function(*inputs)
    targets = list(filter(_is_inexact, results))
    if not sources or not targets:
        return results
    # Weights that differ from element to element, or a misplaced gradient would not show.
    weights = [tf.cast(tf.cos(3 * tf.cast(tf.math.real(y), tf.float32)), y.dtype) for y in targets]
    gradients = tape.gradient(targets, sources, weights)
    return results + [
        tf.zeros_like(x) if g is None else _dense(g)
        for x, g in zip(sources, gradients, strict=True)
    ]


class Call(NamedTuple):
    name: str
    source: str

    def __str__(self) -> str:
        return f"{self.name}: {self.source}"

    def case(self, gradients: bool = False, hide_rank: bool = False) -> law.Case:
        arrays = list(dict.fromkeys(_INPUT.findall(self.source)))
        tensors = list(dict.fromkeys(_TENSOR.findall(self.source)))
        body = _TENSOR.sub(lambda match: f"t{tensors.index(match[1])}", self.source)
        parameters = ", ".join(arrays + [f"t{i}" for i in range(len(tensors))])
        call = eval(f"lambda {parameters}: {body}", {"f": resolve(self.name), **_HELPERS})
        values = [tf.constant(ast.literal_eval(text)) for text in tensors]
        values += [tf.constant(9)] if hide_rank else []

        def function(*inputs: Any) -> Any:
            given = list(inputs)
            if hide_rank:  # From Grappler too, which would see through a placeholder's default.
                most = given.pop()
                for i in range(len(arrays)):
                    given[i] = tf.reshape(given[i], tf.shape(given[i])[:most])
            results = [_dense(x) for x in tf.nest.flatten(call(*given)) if x is not None]
            return results + [_claimed_shape(x) for x in results]

        known = {
            i: [axis for axis, d in enumerate(name.split("_")[1]) if d.isupper()]
            for i, name in enumerate(arrays)
        }
        known |= {len(arrays) + i: list(range(x.shape.rank)) for i, x in enumerate(values)}
        random = "seeded" in self.source
        return law.Case(
            (lambda *x: _with_gradients(function, len(arrays), *x)) if gradients else function,
            lambda size: [_array(name, size) for name in arrays] + values,
            known,
            reset=(lambda: tf.random.set_seed(0)) if random else (lambda: None),
            random=random,
            tolerance=2e-3,
        )


def _rows() -> Iterator[tuple[str, str]]:
    namespace = ""
    for line in Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            namespace = line.strip("[]")
        elif line and not line.startswith("#"):
            names, _, text = line.partition(": ")
            yield from ((f"{namespace}.{name}", text) for name in names.split())


CALLS = [Call(name, s) for name, text in _rows() if text[0] != "-" for s in text.split("; ")]
REASONS = {name: text[2:] for name, text in _rows() if text[0] == "-"}


def public() -> dict[Any, str]:
    """The functions that have a Python body, each with the first of its names."""
    found: dict[Any, str] = {}
    for namespace in (*NAMESPACES, NUMPY):
        module = tf if namespace == "tf" else resolve(namespace)
        for name, function in inspect.getmembers(module, inspect.isfunction):
            body = inspect.unwrap(function)
            if name[0] != "_" and not Path(inspect.getfile(body)).name.startswith("gen_"):
                found.setdefault(body, f"{namespace}.{name}")
    return found


def missing() -> list[str]:
    """The functions that have neither a call nor a reason."""
    covered = {inspect.unwrap(resolve(name)) for name, _ in _rows()}
    return [name for body, name in public().items() if body not in covered]
