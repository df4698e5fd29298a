"""What the patches change for a script: whether they cure it, and which ones it needs."""

from tfpatch.series import Series, all_but
from tfpatch.verify import advice, report
from tfpatch.verify.arm import Arm, Record
from tfpatch.verify.judge import Judge, Result
from tfpatch.verify.runs import Runner
from tfpatch.verify.trial import PLAIN, Trial


def with_patches(run: Runner, trial: Trial, results: list[Result]) -> list[Result]:
    """Runs the arms that differ again, on the patched code. Where that cures one, it is told so."""
    if not trial.judge.reference["draws"]["alike"]:
        run.plan.invariant = False  # It had no effect on the reference, and would have here.
    patched = []
    for arm, result in zip(trial.records, results, strict=True):
        if result.cause:
            patched.append(trial.judge(arm, run(arm, [], " with the patches")))
            if patched[-1].judged:
                result.cause.advice = advice.PATCHES
    return patched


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


def on_stock(series: Series, run: Runner, trial: Trial) -> report.Stock:
    judge, records = trial.judge, trial.records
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
