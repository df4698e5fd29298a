"""One trial: the reference, the arms, and as many controls as their verdicts need."""

import math
from dataclasses import dataclass, replace

from tfpatch import Error
from tfpatch.verify import drift, report
from tfpatch.verify.arm import Arm, Record
from tfpatch.verify.judge import CANNOT_TELL, RAISES, Judge, Result
from tfpatch.verify.runs import Runner

PLAIN, XLA = Arm("plain"), Arm("XLA", xla=True)
_EXACT = ("layer", "loss", "target")  # A GPU may sum gradients in any order.
_BEYOND_DOUBT = 30  # Times the allowance. Further controls would not explain such a gap.


@dataclass
class Trial:
    judge: Judge
    records: dict[Arm, Record]

    @property
    def results(self) -> list[Result]:
        return [self.judge(arm, record) for arm, record in self.records.items()]


def _refuse(repeat: Result) -> None:
    why = "differs from a repeat of itself. Seed what it draws outside Keras"
    if repeat.verdict == RAISES:
        why = "cannot be run a second time, as each arm has to"
    raise Error(f"nothing can be compared: the script {why}.\n{report.explain(repeat)}")


def _reference(run: Runner) -> Judge:
    plan = run.plan
    while "loop" in (record := run(Arm("the reference", reference=True))):
        if record["loop"] is None:
            plan.loop, plan.fit = False, 1
        else:
            plan.loop, plan.gpus = True, record["gpus"]
            plan.unrolled, plan.distributed = (
                record["loop"]["unrolled"],
                record["loop"]["distributed"],
            )
            plan.devices = plan.devices if plan.distributed else 1
    if error := record.get("error"):
        text = "\n".join(error["traceback"].splitlines()[-25:])
        hint = "\nIf it needs the patches, add --patched." * (
            bool(error["line"]) and not run.patched
        )
        raise Error(f"on one device and without XLA, {error['message']}\n{text}".strip() + hint)
    plan.scoped, plan.gpus, plan.drawn = record["scoped"], record["gpus"], record["drawn"]
    if plan.loop:
        plan.steps, plan.step_functions = len(record["steps"]), [*{*record["step_functions"]}]
    judge = Judge(record)
    plain = judge.plain[0]
    for _, (repeat, *_) in judge.controls[:1]:
        # Nudged controls would share this difference, and so excuse any other.
        if (key := judge.first_difference(0, repeat, plain, ulps=-1)) and key[0] in _EXACT:
            _refuse(Result("", "", cause=judge.cause(PLAIN, 0, key, repeat, plain)))
    if drift.distance(loss := plain.get(("loss", "loss"), 0), 0) == math.inf:
        raise Error(f"the first loss is {loss} on one device, so there is nothing to compare")
    return judge


def _arm(run: Runner, judge: Judge, arm: Arm) -> tuple[Arm, Record]:
    def gap(arm: Arm, record: Record) -> float:
        return (cause.gap or math.inf) if (cause := judge(arm, record).cause) else 0

    record = run(arm)
    if record.get("counted") and not arm.xla and gap(arm, record) > 0.1:
        # The script may have kept the count in order to divide its loss by it.
        other = replace(arm, true_count=True)
        again = run(other, remark=", telling the script their number")
        if gap(other, again) < gap(arm, record) / 2:
            return other, again
    return arm, record


def _is_settled(result: Result, controls: int) -> bool:
    if cause := result.cause:
        far = (cause.gap or 0) > _BEYOND_DOUBT * (cause.allowed or 0)
        return cause.gap is None or (far and controls > 0)
    return result.verdict != CANNOT_TELL or controls == 0


def _add_controls(run: Runner, trial: Trial) -> None:
    """A loop's controls are runs of their own. An arm that passes without them needs none."""
    for seed, ulps in enumerate(drift.nudges(trial.judge.reference["epsilon"])[::-1]):
        if all(_is_settled(result, seed) for result in trial.results):
            return
        record = run(Arm(f"a {ulps}-ulp control", ulps=ulps, seed=seed))
        trial.judge.controls.append((ulps, trial.judge.values(record.get("steps", []))))


def hold(run: Runner, arms: list[Arm]) -> Trial:
    judge = _reference(run)
    if run.plan.loop and not run.plan.distributed:
        arms = [XLA]
    trial = Trial(judge, dict(_arm(run, judge, arm) for arm in arms))
    if any(result.cause for result in trial.results):
        if (repeat := judge(PLAIN, run(PLAIN, remark=", to rule out chance"))).cause:
            _refuse(repeat)
        if run.plan.loop:
            _add_controls(run, trial)
    return trial
