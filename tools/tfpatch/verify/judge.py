"""The verdict on a run: does it differ from the reference, and would a fault have been seen?"""

from dataclasses import dataclass, field

import numpy as np

from tfpatch.verify import advice, drift, values
from tfpatch.verify.arm import Arm, Record
from tfpatch.verify.values import VARIABLES, Key, Values

SAME, DIFFERS, RAISES, CANNOT_TELL = "the same up to rounding", "differs", "raises", "cannot tell"
COLUMNS = ("output", "loss", "metric", "update")
_FAR = 0.5  # A gap that is not called rounding, whatever the controls do.
_BLIND = (
    "In these steps a halved update would have passed too, or rounding alone moves the results "
    "far. Try a larger batch, float32, or a learning rate that moves the weights a little. If no "
    "weight has changed, as during a warm-up or while a loss scale settles, raise --steps."
)
_NOT_COMPILED = (
    "Nothing was compiled: Keras turns XLA off for the model, or the loop has no layer and no "
    "function. Put its step in a tf.function."
)


@dataclass
class Cause:
    kind: str  # "layer", "loss", "metric", "update", "optimizer", "state" or "error".
    name: str
    lines: list[str]
    advice: str = ""
    step: int | None = None
    gap: float | None = None
    allowed: float | None = None
    ratio: float | None = None  # Of the norms.


@dataclass
class Result:
    name: str
    verdict: str
    device: str | None = None
    gaps: dict[str, float] = field(default_factory=dict)  # The largest of any step that counts.
    cause: Cause | None = None
    judged: list[int] = field(default_factory=list)  # The steps in which a fault would have shown.
    help: str = ""  # Where it cannot tell.


class Judge:
    def __init__(self, reference: Record) -> None:
        self.reference, self.about = reference, reference["about"]
        self.plain = self.values(reference["steps"])
        self.planted = self.values([*map(values.with_halved_update, reference["steps"])])
        self.controls = [(ulps, self.values(steps)) for ulps, steps in reference["controls"]]

    def values(self, steps: list[Record]) -> list[Values]:
        rows = self.reference["rows"][:: self.reference["stride"]]
        return [*map(values.of_step, steps, self.reference["steps"], rows)]

    def _column(self, key: Key) -> str | None:
        """None for an inner layer or a gradient's target, which may differ to no effect."""
        if key[0] == "layer":
            return "output" if self.about[key].get("outermost") else None
        return "update" if key[0] in VARIABLES else None if key[0] == "target" else key[0]

    def allowed(self, step: int, key: Key, ulps: float = np.inf) -> float:
        """How far rounding can move that, by the controls that start within `ulps`."""
        plain, epsilon = self.plain[step][key], self.reference["epsilon"]
        least = max(drift.nudges(epsilon)) * epsilon * drift.norm(plain)
        if key[0] in VARIABLES:  # An update is rounded to the precision of its variable.
            least += drift.EPSILON["float32"] * self.reference["steps"][step]["sizes"][key[0]]
        if key[0] == "metric" and epsilon > drift.EPSILON["float32"]:
            # With the margin, two rows change class. A metric that counts no rows gets a share.
            rows, size = self.reference["rows"], drift.norm(plain)
            count = size * sum(rows[: (step + 1) * self.reference["stride"]])
            least += (
                0.2 / (rows[0] or 1) * (1 if abs(count - round(count)) < 1e-4 else min(size, 1))
            )
        runs = [run[step] for its, run in self.controls if its <= ulps and run[step:]]
        controls = [drift.distance(run.get(key, plain), plain) for run in runs]
        return drift.allowance(controls, least, np.size(plain))

    def first_difference(
        self, step: int, run: Values, plain: Values, ulps: float = np.inf
    ) -> Key | None:
        keys = [key for key in run if key in plain]
        off = [k for k in keys if drift.distance(run[k], plain[k]) > self.allowed(step, k, ulps)]
        columns = [*map(self._column, off)]
        counts = {"layer": "output" in columns, "target": "update" in columns}
        return next((key for key in off if counts.get(key[0], True)), None)

    def gaps(self, runs: list[list[Values]], steps: list[int] | None = None) -> dict[str, float]:
        gaps: dict[str, float] = {}
        for run in runs:
            for step, (got, plain) in enumerate(zip(run, self.plain, strict=False)):
                for key in got if steps is None or step in steps else []:
                    if (column := self._column(key)) and key[0] not in ("optimizer", "state"):
                        gaps[column] = max(gaps.get(column, 0), drift.gap(got[key], plain[key]))
        return gaps

    def _tells(self, step: int, run: list[Values], plain: Values) -> bool:
        """Whether some set of controls lets the run's step pass, and not the planted fault."""
        if any(gap > _FAR for c, gap in self.gaps([run], [step]).items() if c != "metric"):
            return False
        planted = {key: value for key, value in self.planted[step].items() if key in run[step]}
        return any(
            self.first_difference(step, planted, self.plain[step], ulps)
            and not self.first_difference(step, run[step], plain, ulps)
            for ulps in (np.inf, 1)
        )

    def __call__(self, arm: Arm, record: Record, baseline: Record | None = None) -> Result:
        """Compares with the reference, or with `baseline` by the reference's allowances."""
        if error := record.get("error"):
            lines = [error["line"]] if error["line"] else []
            cause = Cause("error", error["message"], lines, advice.for_error(error["op"]))
            return Result(arm.name, RAISES, record.get("device"), cause=cause)
        run = self.values(record["steps"])
        result = Result(arm.name, DIFFERS, record["device"], self.gaps([run]))
        told = []
        for step, plain in enumerate(self.values(baseline["steps"]) if baseline else self.plain):
            if step == len(run):
                result.cause = Cause("error", f"training ended after {step} steps", [])
            elif key := self.first_difference(step, run[step], plain):
                result.cause = self.cause(arm, step, key, run[step], plain)
            if result.cause:
                return result
            told += [step] * self._tells(step, run, plain)
        refused = arm.xla and not record["compiled"]
        if not told or (refused and not record["fits"]):
            result.verdict, result.help = CANNOT_TELL, _NOT_COMPILED if told else _BLIND
        else:
            result.verdict = "the same: Keras turns XLA off for it" if refused else SAME
            result.gaps, result.judged = self.gaps([run], told), [*map(self.number, told)]
        return result

    def number(self, step: int) -> int:
        """As the script counts. A loop's first step is not recorded."""
        return step * self.reference["stride"] + (1 if self.reference["fits"] else 2)

    def cause(self, arm: Arm, step: int, key: Key, run: Values, plain: Values) -> Cause:
        (kind, name), about, size = key, {}, drift.norm(plain[key])
        if kind == "layer":
            about = self.about[key]
            name, lines = about["name"], about["lines"]
        elif kind in VARIABLES:
            worst = np.argmax([*map(drift.distance, run[key], plain[key])])
            name, about = self.about["variables", kind][worst]
            lines = about["lines"] if kind == "state" else self.about["update"]
        elif kind == "target":
            kind, name, lines = "loss", "loss", self.about["loss", name]
        else:
            lines = self.about.get(("metric", name)) or self.about[kind]
        gap, ratio = drift.gap(run[key], plain[key]), drift.norm(run[key]) / size if size else None
        help = advice.for_difference(arm, kind, gap, ratio, about, self.reference["epsilon"])
        allowed = self.allowed(step, key) / (size or 1)
        lines = list(dict.fromkeys(lines))
        return Cause(kind, name, lines, help, self.number(step), gap, allowed, ratio)
