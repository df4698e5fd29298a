"""Tests the law on TensorFlow's functions and their gradients, and prints what breaks it.

    PYTHONPATH=tools tfpatch run [--stock] -- python -m sweep.tf_sweep [PATTERN]

It fails if a call breaks the law and `LIMITS` does not say why, if a limit no longer applies, or if
a function has neither a call nor a reason. PATTERN selects calls by `name: call`.
"""

import re
import sys
from collections import defaultdict

import tensorflow as tf

from sweep import law, tf_cases
from sweep.tf_cases import Call

XLA, RANK = "xla unknown", "unknown rank"
# XLA sees static shapes either way, and compiling takes most of the time.
MODES = ("static", "unknown", XLA, RANK)
Results = dict[Call, dict[str, law.Outcome]]

# What still fails on patched code: a pattern for the calls, the modes, and why.
LIMITS = [
    (
        "extract_volume_patches",
        ("unknown", XLA, RANK),
        "its shape function, in C++, gives the result rank 4 unless the volume's size is static",
    ),
    (
        "fractional_(avg|max)_pool",
        ("static",),
        "its shape function, in C++, gives the pooling sequences one element too few",
    ),
    ("numpy.ndim", (RANK,), "like `Tensor.ndim`, it returns None"),
    (
        r"image\.((crop|pad)_to_bounding_box|resize_with_\w+): f\(P_ahwd",
        (RANK,),
        "it takes an input of unknown rank for one image, and programs rely on that static rank",
    ),
    ("expm|eigh_tridiagonal", (XLA,), "its gradient, or a size, comes from a loop with no bound"),
    (r"nn\.embedding_lookup_sparse", (XLA,), "XLA has to know the ids that `from_dense` computes"),
    ("lstsq", (XLA,), "its gradient passes through a `cond` on the matrix's size"),
    (r"numpy\.cross", (XLA,), "the lengths of the vectors set the rank of the result"),
    (r"numpy\.swapaxes.*T\(", (XLA,), "XLA cannot evaluate the permutation for axes in tensors"),
]
_UNIMPLEMENTED = re.compile(r"UnimplementedError: (.*?)\.? \[\[")


def outcome(call: Call, mode: str) -> law.Outcome:
    """Checks results and gradients together, and the results alone only if that fails."""
    how = "unknown" if mode == RANK else mode
    both = law.check(call.case(True, mode == RANK), [how])[how]
    if both.verdict == "holds":
        return both
    alone = law.check(call.case(False, mode == RANK), [how])[how]
    if alone.verdict != "holds" or both.verdict == "bad case":  # Eager mode has no gradient.
        return alone
    return law.Outcome(both.verdict, f"gradient: {both.detail}")


def lacking(mode: str, result: law.Outcome) -> str:
    """What XLA lacks: a kernel, or an option of one."""
    if result.verdict == "no kernel":
        return re.sub(r"\w+$", r"`\g<0>`", result.detail)
    option = mode == XLA and _UNIMPLEMENTED.match(result.detail)
    return option[1] if option else ""


def is_lawful(call: Call, mode: str, result: law.Outcome) -> bool:
    # A function may ask for the rank, unless it takes images: `decode_image` gives none.
    may_raise = mode == RANK and not call.name.startswith("tf.image.")
    return (
        result.lawful or bool(lacking(mode, result)) or (may_raise and result.verdict == "raises")
    )


def report(results: Results) -> int:
    """Prints the failures, the table and the figures. Returns the number of surprises."""
    table: dict[str, dict[str, None]] = defaultdict(dict)
    failing: dict[str, set[str]] = defaultdict(set)
    need_rank: set[str] = set()
    surprises, met = 0, set()
    for call, outcomes in results.items():
        for mode, result in outcomes.items():
            if reason := lacking(mode, result):
                table[reason][f"`{call.name}`"] = None
            if is_lawful(call, mode, result):
                if mode == RANK and result.verdict == "raises":
                    need_rank.add(call.name)
                continue
            failing[mode].add(call.name)
            known = [why for p, modes, why in LIMITS if mode in modes and re.search(p, str(call))]
            met.update(known)
            surprises += not known
            detail = f"a limit: {known[0]}" if known else result.detail[:200]
            print(f"{call} [{mode}] {result.verdict}: {detail}")
    if len(results) == len(tf_cases.CALLS):
        for why in {why for _, _, why in LIMITS} - met:
            print(f"No longer a limit: {why}")
            surprises += 1

    print("\n| XLA lacks | In a call of |\n|---|---|")
    for reason, names in sorted(table.items()):
        print(f"| {reason} | {', '.join(names)} |")
    print(f"\n{len({call.name for call in results})} functions in {len(results)} calls. Failing:")
    for mode in MODES:
        print(f"{len(failing[mode]):5} {mode}")
    print(f"{len(set().union(*failing.values())):5} in any mode")
    print(f"Not counted: {len(need_rank)} outside tf.image raise for an unknown rank.")
    return surprises


def main(pattern: str = "") -> int:
    tf.get_logger().setLevel("ERROR")
    calls = [call for call in tf_cases.CALLS if re.search(pattern, str(call))]
    if not calls:
        sys.exit(f"No call matches {pattern!r}.")
    results: Results = {}
    # NumPy's behavior cannot be turned off again, so its functions go last.
    for call in sorted(calls, key=lambda call: call.name.startswith(tf_cases.NUMPY)):
        if call.name.startswith(tf_cases.NUMPY) and not hasattr(tf.Tensor, "astype"):
            tf.experimental.numpy.experimental_enable_numpy_behavior()
        results[call] = {mode: outcome(call, mode) for mode in MODES}
    missing = tf_cases.missing()
    for name in missing:
        print(f"{name} has neither a call nor a reason")
    return int(bool(report(results) or missing))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
