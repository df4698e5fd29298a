"""`tfpatch verify`: which trials are held, and what is concluded from them."""

import os

from tfpatch.reports import status
from tfpatch.series import Series
from tfpatch.verify import patches, trial
from tfpatch.verify.arm import Arm, Plan
from tfpatch.verify.judge import CANNOT_TELL, Judge, Result
from tfpatch.verify.report import Report, some
from tfpatch.verify.runs import Runner
from tfpatch.verify.trial import Trial

_NO_STRATEGY = (
    "Replicas and workers were not checked, since a custom loop needs a strategy for them: make "
    "the model in its scope, and call the step through strategy.run."
)
_OTHER_DRAWS = (
    "It differs where it draws random values, but not if those are constants. Draw with the "
    "batch's rows first and in their order."
)


def _draws(held: Trial, how: str) -> bool:
    """Whether a layer that draws in that way is the first to differ."""
    names = {r.cause.name.replace(",", " ").split()[0] for r in held.results if r.cause}
    return bool(names & {*held.judge.reference["draws"][how]})


def _decide(run: Runner, arms: list[Arm]) -> tuple[Trial, list[Result]]:
    plan, held = run.plan, trial.hold(run, arms)
    if _draws(held, "alike"):  # One that the switch does not cover.
        plan.invariant = False
        held = trial.hold(run, arms)
    results = held.results
    if _draws(held, "replaced"):  # Our values may be what differs. But constants prove no sameness.
        plan.constant_draws = True
        held, before = trial.hold(run, arms), results
        results = held.results
        for old, new in zip(before, results, strict=True):
            if old.cause and not new.cause:
                new.verdict, new.help, new.judged = CANNOT_TELL, _OTHER_DRAWS, []
    last = held.judge.number(len(held.judge.plain) - 1)
    unseen = any(result.judged and last not in result.judged for result in results)
    agree = all(result.judged for result in results)
    if agree and unseen and held.judge.reference.get("short") and not plan.loop:
        plan.only_short = True  # As a first step, before rounding has grown.
        alone = trial.hold(run, arms)
        if not all(result.judged for result in alone.results):
            return alone, alone.results
        for result in results:
            result.judged = sorted({*result.judged, last})
        plan.only_short = False
    return held, results


def _notes(plan: Plan, held: Trial, results: list[Result]) -> list[str]:
    judge, facts, notes = held.judge, held.judge.reference, []
    if names := some(facts["draws"]["alike"]):
        already = os.environ.get("KERAS_INVARIANT_RANDOM") == "1"
        notes.append(
            f"The random draws of {names} were made alike by KERAS_INVARIANT_RANDOM=1. "
            + ("Keep it set." if already else "Set it, and a seed, to get the same in training.")
        )
    if names := some(facts["draws"]["replaced"]):
        notes.append(
            f"The random draws of {names} were replaced by values that all arms share; in training "
            "they differ. To make them alike, draw with keras.random and a SeedGenerator, on "
            "patched Keras 3.8 or later with KERAS_INVARIANT_RANDOM=1."
        )
    if plan.loop and not plan.distributed:
        notes.append(_NO_STRATEGY)
    if any(record.get("only_layers") for record in held.records.values()):
        notes.append("No tf.function holds the whole step, so XLA compiled the model's `call`.")
    if not any(step["taps"] for step in facts["steps"]):
        notes.append("No layer's values could be recorded, so none can be named.")
    numbers = map(judge.number, range(len(judge.plain)))
    if blind := [str(n) for n in numbers if any(r.judged and n not in r.judged for r in results)]:
        notes.append(f"A fault only in step {' or '.join(blind)} might have passed for rounding.")
    if "searched" in facts:
        notes.append(f"No short batch is among the first {facts['searched']}; no more were read.")
    if facts["gpus"] and facts["device"] == "CPU":
        notes.append(
            f"All arms ran on the CPU, since one needs {plan.devices} GPUs and the script has "
            f"{len(facts['gpus'])}. With --xla alone, they run on its GPU."
        )
    return notes


def _controls(judge: Judge) -> dict[str, dict[str, float]]:
    sizes = sorted({ulps for ulps, _ in judge.controls})
    runs = {size: [run for ulps, run in judge.controls if ulps == size] for size in sizes}
    gaps = {f"{size}-ulp nudge" if size else "repeat": judge.gaps(runs[size]) for size in sizes}
    return gaps | {"halved update": judge.gaps([judge.planted])}


def verify(series: Series, run: Runner, arms: list[Arm], stock: bool) -> Report:
    held, results = _decide(run, arms)
    plan, facts = run.plan, held.judge.reference
    patched = run.patched or facts["activated"] or status.report(series)["complete"]
    notes = _notes(plan, held, results)
    cured = [] if patched else patches.with_patches(run, held, results)
    if not any(arm.xla == other.xla for arm in arms for other in held.records):
        results += [Result(arm.name, CANNOT_TELL) for arm in arms]  # Only replicas were asked for.
    on_stock = patches.on_stock(series, run, held) if stock else None
    agree = all(result.judged for result in results + (on_stock.arms if on_stock else []))
    return Report(
        agree,
        {"fit": facts["fits"] or None, "line": facts.get("line", ""), "patched": patched},
        facts["rows"],
        facts["device"],
        _controls(held.judge),
        results,
        cured,
        notes,
        on_stock,
    )
