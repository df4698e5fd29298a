"""Checks that a graph which a patch has changed still allows what stock's graph allowed.

    PYTHONPATH=tools python -m sweep.graph_sweep [PATTERN]

It traces every case of the other two sweeps on stock and on patched code. Where the graphs differ
and stock's result is right, it gives both to each of `readers.py`. It fails if a reader takes only
stock's, gives other results, or compiles for much longer, and `LIMITS` does not say why.
"""

import contextlib
import json
import os
import pickle
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

COMPILE_TIME = "compile time"
READERS = ("TFLite", "exported gradient under XLA", "forward mode", "vectorized_map", COMPILE_TIME)
# A pattern for `name [form] reader`, and why it fails on patched code.
LIMITS: list[tuple[str, str]] = []


class Answer(NamedTuple):
    value: Any
    error: str


class Side:
    """A process that runs `graphs.py`. It is started anew if a reader has crashed it."""

    def __init__(self, *flags: str) -> None:
        self._flags = flags
        self._start()

    def _start(self) -> None:
        source, sink = os.pipe()
        run = [sys.executable, "-m", "tfpatch", "run", *self._flags, "--"]
        self._process = subprocess.Popen(
            [*run, "python", "-m", "sweep.graphs", str(sink)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[sink],
            text=True,
        )
        os.close(sink)
        self._answers = os.fdopen(source, "rb")

    def send(self, *question: Any) -> None:
        print(json.dumps(question), file=self._process.stdin, flush=True)

    def receive(self) -> Answer:
        try:
            return Answer(*pickle.load(self._answers))
        except EOFError:
            self.close()
            status = self._process.returncode
            self._start()
            return Answer(None, f"the process ended with status {status}")

    def close(self) -> None:
        self._process.communicate()
        self._answers.close()


def ask(sides: Sequence[Side], *question: Any) -> list[Answer]:
    for side in sides:
        side.send(*question)
    return [side.receive() for side in sides]


def differs(sides: Sequence[Side], name: str, form: str) -> bool:
    """TensorFlow's patches change gradients too, so those count where stock has one."""
    for gradients in (True, False) if name.startswith("tf.") else (False,):
        stock, patched = ask(sides, "trace", name, form, gradients)
        if not stock.error:
            return stock != patched
    return False


def harm(reader: str, stock: Answer, patched: Answer) -> str:
    if stock.error or patched.error:
        return "" if stock.error else patched.error
    if reader == COMPILE_TIME:
        (before,), (after,) = stock.value, patched.value
        return f"{after:.2f} s, not {before:.2f} s" if after > max(10 * before, 0.5) else ""
    same = len(stock.value) == len(patched.value) and all(
        a.shape == b.shape
        and (np.allclose(a, b, 5e-3, 5e-3, True) if a.dtype.kind in "fc" else np.array_equal(a, b))
        for a, b in zip(stock.value, patched.value, strict=True)
    )
    return "" if same else "other results"


def readings(sides: Sequence[Side], name: str, form: str) -> Iterator[tuple[str, str]]:
    """Each reader that takes stock's graph and its harm, at the first size where stock is right."""
    size = next((n for n in (0, 1) if ask(sides[:1], "holds", name, form, n)[0].value), None)
    for reader in () if size is None else READERS:
        stock, patched = ask(sides, "read", name, form, size, reader)
        if not stock.error:
            yield reader, harm(reader, stock, patched)


def sweep(sides: Sequence[Side], pattern: str) -> int:
    """Prints what it finds, and returns the number of surprises."""
    forms, error = ask(sides, "forms")[0]
    forms = [form for form in forms or () if re.search(pattern, "{} [{}]".format(*form))]
    if not forms:
        sys.exit(error or f"No case matches {pattern!r}.")
    changed = checks = surprises = 0
    for name, form in forms:
        found = dict(readings(sides, name, form)) if differs(sides, name, form) else {}
        changed, checks = changed + bool(found), checks + len(found)
        if found:
            print(f"{name} [{form}] has changed; {len(found)} readers take stock's", flush=True)
        for reader, detail in found.items():
            label = f"{name} [{form}] {reader}"
            known = [why for p, why in LIMITS if re.search(p, label)]
            if detail:
                surprises += not known
                print(
                    f"  {reader}: {f'a limit: {known[0]}' if known else detail[:600]}", flush=True
                )
    print(f"{len(forms)} traces; {changed} changed ones had {checks} readings; {surprises} fail.")
    return surprises


def main(pattern: str = "") -> int:
    with contextlib.closing(Side("--stock")) as stock, contextlib.closing(Side()) as patched:
        return int(bool(sweep([stock, patched], pattern)))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
