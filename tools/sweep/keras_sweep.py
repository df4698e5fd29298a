"""Tests the law on every public op and layer of Keras, and prints what breaks it.

    PYTHONPATH=tools tfpatch run [--stock] -- python -m sweep.keras_sweep [PATTERN]

It fails if a case breaks the law, or if a name has neither a case nor a reason.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from sweep import keras_layers, keras_ops, law

MODULES: dict[str, Any] = {"ops": keras_ops, "layers": keras_layers}
XLA = "xla unknown"
# XLA sees static shapes either way, and compiling takes most of the time.
MODES = ("static", "unknown", XLA)
SIZED_BY_VALUES = {"ops.unique"}  # With `size`, it pads by the number of values that it lacks.
# The last is XLA taking a table for a variable.
_TABLES = re.compile(r"^_Arg$|DT_STRING|Table|RET_CHECK.*variable\.var\(\)")
# By the name of the op or layer, the outcomes of each of its cases.
Results = dict[str, list[dict[str, law.Outcome]]]


def uncovered() -> list[str]:
    return [
        f"{prefix}.{name}"
        for prefix, module in MODULES.items()
        for name in module.names()
        if name not in module.CASES and name not in module.REASONS
    ]


def subjects() -> Iterator[tuple[str, Any, list[Any]]]:
    """Each op or layer that has cases, under the first of its names."""
    for prefix, module in MODULES.items():
        first = {x: name for name, x in reversed(module.names().items())}
        for name, x in module.names().items():
            if first[x] == name and name in module.CASES:
                yield f"{prefix}.{name}", x, module.CASES[name]


def judge(name: str, case: law.Case, outcomes: dict[str, law.Outcome]) -> dict[str, law.Outcome]:
    """A layer may fail under XLA if it says so, and has to say so if it does."""
    layer = getattr(case.function, "layer", None)
    claims_xla = layer and all(x.supports_jit for x in layer._flatten_layers())
    excused = not claims_xla if layer else name in SIZED_BY_VALUES
    outcome = outcomes[XLA]
    if claims_xla and outcome.verdict == "no kernel":
        outcome = law.Outcome("raises", f"it claims XLA, which lacks {outcome.detail}")
    elif excused and outcome.verdict == "raises" and "compile-time constant" in outcome.detail:
        outcome = law.Outcome("no kernel", "a size that depends on values")
    elif (excused or outcome.verdict == "no kernel") and _TABLES.search(outcome.detail):
        outcome = law.Outcome("no kernel", "strings and lookup tables")
    return {**outcomes, XLA: outcome}


def report(results: Results) -> int:
    """Prints the failures, the table and the figure. Returns the number of names that fail."""
    lacking: dict[str, dict[str, None]] = defaultdict(dict)
    broken: dict[str, set[str]] = defaultdict(set)
    for name, cases in results.items():
        for number, outcomes in enumerate(cases):
            for mode, outcome in outcomes.items():
                if outcome.verdict == "no kernel":
                    lacking[outcome.detail][f"`{name}`"] = None
                elif not outcome.lawful:
                    broken[name].add(outcome.verdict)
                    print(
                        f"{name}, case {number}, {mode}: {outcome.verdict}: {outcome.detail:.200}"
                    )
    print("\n| XLA lacks | Which stops |\n|---|---|")
    for kernel, names in sorted(lacking.items()):
        print(f"| {kernel if ' ' in kernel else f'`{kernel}`'} | {', '.join(names)} |")
    silent = sum("differs" in verdicts for verdicts in broken.values())
    print(
        f"\nKeras {keras.__version__}: {len(broken)} of {len(results)} ops and layers break the "
        f"law, {silent} of them in silence ({sum(map(len, results.values()))} cases)."
    )
    return len(broken)


def main(pattern: str = "") -> int:
    tf.get_logger().setLevel("ERROR")
    results: Results = defaultdict(list)
    for name, subject, makers in subjects():
        for make in makers if re.search(pattern, name) else ():
            case = make(subject)
            results[name].append(judge(name, case, law.check(case, MODES)))
    if not results:
        sys.exit(f"No op or layer matches {pattern!r}.")
    for name in uncovered():
        print(f"{name} has neither a case nor a reason")
    return int(bool(report(results) or uncovered()))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
