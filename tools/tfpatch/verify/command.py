"""`tfpatch verify`: which runs are made, and what is concluded from them."""

import math
import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tfpatch import Error, installed
from tfpatch.series import Series, all_but
from tfpatch.verify import drift, report
from tfpatch.verify.arm import Arm, Record
from tfpatch.verify.judge import RAISES, Judge, Result
from tfpatch.verify.report import Report
from tfpatch.verify.runs import Runner

PLAIN = Arm("plain")
_EXACT = ("layer", "loss")  # A GPU may sum gradients in any order.


def _reference(run: Runner) -> Judge:
    record = run(Arm("the reference and its controls", reference=True))
    if error := record.get("error"):
        text = "\n".join(error["traceback"].splitlines()[-25:])
        raise Error(f"on one device and without XLA, {error['message']}\n{text}".strip())
    run.scoped, run.gpus = record["scoped"], record["gpus"]
    judge = Judge(record)
    # Nudged controls would share this difference, and so excuse any other.
    repeat, plain = judge.controls[0][0], judge.plain[0]
    if (key := judge.first_difference(0, repeat, plain, nudged=False)) and key[0] in _EXACT:
        _refuse(Result("", "", cause=judge.cause(PLAIN, 0, key, repeat, plain)))
    if drift.distance(loss := plain.get(("loss", "loss"), 0), 0) == math.inf:
        raise Error(f"the first loss is {loss} on one device, so there is nothing to compare")
    return judge


def _refuse(repeat: Result) -> None:
    why = "differs from a repeat of itself. Seed what it draws outside Keras"
    if repeat.verdict == RAISES:
        why = "cannot be run a second time, as each arm has to"
    raise Error(f"nothing can be compared: the script {why}.\n{report.explain(repeat)}")


def _arms(run: Runner, judge: Judge, arms: list[Arm]) -> dict[Arm, Record]:
    def gap(arm: Arm, record: Record) -> float:
        return (cause.gap or math.inf) if (cause := judge(arm, record).cause) else 0

    records = {}
    for arm in arms:
        record = run(arm)
        if record.get("counted") and not arm.xla and gap(arm, record):
            # The script may have kept the count in order to divide its loss by it.
            other = replace(arm, true_count=True)
            again = run(other, remark=", telling the script their number")
            if gap(other, again) < gap(arm, record) / 2:
                arm, record = other, again
        records[arm] = record
    return records


def _needed(
    series: Series, run: Runner, judge: Judge, arm: Arm, patched: Record, known: list[str]
) -> list[str]:
    """`known`, and the further patches without which `arm` changes: found by halving."""
    names = [step.patch.name for install in run.installs for step in install.plan.steps]
    needed, left_out = list(known), list[str]()

    def spare(patches: list[str], suspect: bool) -> bool:
        """Whether all can go. If they are `suspect`, it is known that they cannot."""
        patches = [name for name in patches if name in all_but(series.patches, needed)]
        if not patches:
            return not suspect
        if not suspect:
            record = run(arm, left_out + patches, f" without {len(left_out + patches)} patches")
            if not judge(arm, record, patched).cause:
                left_out.extend(patches)
                return True
        if len(patches) == 1:
            needed.extend(patches)
        else:  # The later half first: a patch can only need earlier ones.
            middle = len(patches) // 2
            spare(patches[:middle], spare(patches[middle:], False))
        return False

    spare(names, not known)
    return needed


def _stock(series: Series, run: Runner, judge: Judge, records: dict[Arm, Record]) -> report.Stock:
    stock = report.Stock([], [])
    everything = [patch.name for patch in series.patches]
    for arm, patched in {PLAIN: judge.reference, **records}.items():
        record = run(arm, everything, " on stock")
        if "error" in patched:
            stock.arms.append(judge(arm, record))
            continue
        changed = judge(arm, record, patched)
        stock.arms.append(changed if changed.cause else judge(arm, record))
        if changed.cause:
            changed.cause.advice = ""  # The patches are the cure.
            stock.needs = _needed(series, run, judge, arm, patched, stock.needs)
    return stock


def _notes(run: Runner, judge: Judge) -> list[str]:
    facts, notes = judge.reference, []
    if run.invariant and (names := report.some(facts["draws"]["alike"])):
        already = os.environ.get("KERAS_INVARIANT_RANDOM") == "1"
        notes.append(
            f"The random draws of {names} were made alike by KERAS_INVARIANT_RANDOM=1. "
            + ("Keep it set." if already else "Set it, and a seed, to get the same in training.")
        )
    if names := report.some(facts["draws"]["neutralised"]):
        notes.append(
            f"The random draws of {names} were replaced by constants in all arms; in training they "
            "differ. To make them alike, draw with keras.random and a SeedGenerator, on patched "
            "Keras 3.8 or later with KERAS_INVARIANT_RANDOM=1."
        )
    if not facts["steps"][0]["taps"]:
        notes.append("No layer's values could be recorded, so none can be named.")
    updates = [
        (i, step["update", ""]) for i, step in enumerate(judge.plain) if ("update", "") in step
    ]
    if not any(judge.allowed(i, ("update", "")) < drift.norm(u) / 2 for i, u in updates):
        notes.append(
            "The updates say little: rounding alone moves them far, or no weight changed, as while "
            "a loss scale settles (then raise --steps). The outputs and logs were compared."
        )
    return notes


def verify(
    series: Series,
    installs: Sequence[installed.Install],
    command: Sequence[str],
    arms: list[Arm],
    steps: int,
    stock: bool,
    timeout: float,
) -> Report:
    with tempfile.TemporaryDirectory(prefix="tfpatch-") as scratch:
        # Stock cannot draw alike, so with --stock no run does.
        run = Runner(
            installs, command, Path(scratch).resolve(), steps, timeout, invariant=not stock
        )
        while True:
            judge = _reference(run)
            records = _arms(run, judge, arms)
            results = [judge(arm, record) for arm, record in records.items()]
            causes = [result.cause for result in results if result.cause]
            drawing = judge.reference["draws"]["alike"] if run.invariant else {}
            if not any(cause.name.partition(" ")[0] in drawing for cause in causes):
                break
            run.invariant = False  # A draw that the switch does not cover: neutralise them all.
        if causes and (repeat := judge(PLAIN, run(PLAIN, remark=", to rule out chance"))).cause:
            _refuse(repeat)
        ulps = [0, *drift.nudges(judge.reference["epsilon"])]
        controls = {
            f"{size}-ulp nudge" if size else "repeat": judge.gaps(
                [control for control, its in zip(judge.controls, ulps, strict=True) if its == size]
            )
            for size in ulps
        }
        on_stock = _stock(series, run, judge, records) if stock else None
        agree = not any(result.cause for result in results + (on_stock.arms if on_stock else []))
        rows, device = judge.reference["rows"], judge.reference["device"]
        return Report(agree, rows, device, controls, results, _notes(run, judge), on_stock)
