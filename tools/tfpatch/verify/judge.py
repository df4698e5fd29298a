"""Compares a run's records with the reference's: the verdict, and what differs first."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfpatch.verify import drift
from tfpatch.verify.arm import Arm, Record

SAME, DIFFERS, RAISES = "the same up to rounding", "differs", "raises"
COLUMNS = ("output", "loss", "metric", "update")
# Slots come first: Adam's momentum shows a gradient's scale, which its update hides.
_VARIABLES = ("optimizer", "update", "state")
Key = tuple[str, str]  # A kind, and a name.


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
    gaps: dict[str, float] = field(default_factory=dict)  # The largest of any step.
    cause: Cause | None = None


def _rows(parts: list[Any], plain: Any, batch: int) -> Any:
    """The replicas' sketches as one device's, or None unless they are parts of its rows."""
    shape = (sum(part[0, 1] for part in parts), max(part[0, 2] for part in parts))
    rows = np.concatenate([part[1:] for part in parts])
    if shape != tuple(plain[0, 1:3]):
        return None if len(parts) > 1 else np.empty(0)
    if shape[0] == batch:
        return rows[: len(plain) - 1]
    # Such as real and generated images, joined: the replicas have them in another order.
    return np.sort(rows, 0) if shape[0] < len(plain) else rows[:1]


class Judge:
    def __init__(self, reference: Record) -> None:
        self.reference, self.about = reference, reference["about"]
        self.plain = self._values(reference["steps"])
        self.controls = [self._values(steps) for steps in reference["controls"]]

    def _values(self, steps: list[Record]) -> list[dict[Key, Any]]:
        """Each step's values, in the order in which a cause is looked for."""
        result = []
        every = self.reference["stride"]
        for step, plain, batch in zip(
            steps, self.reference["steps"], self.reference["rows"][::every], strict=False
        ):
            taps = {k: v[0] for k, v in plain["taps"].items() if k in step["taps"]}
            values = {("layer", k): _rows(step["taps"][k], v, batch) for k, v in taps.items()}
            for name in sorted(plain["logs"], key=lambda name: "loss" not in name):
                values["loss" if "loss" in name else "metric", name] = step["logs"].get(name, ())
            for group in _VARIABLES:
                # Under a strategy, Keras makes slots even for weights that the step leaves out.
                if plain[group].size and step[group].shape == plain[group].shape:
                    values[group, ""] = step[group]
            result.append({key: value for key, value in values.items() if value is not None})
        return result

    def _column(self, key: Key) -> str | None:
        """None for an inner layer, which may differ to no effect."""
        if key[0] == "layer":
            return "output" if self.about[key].get("outermost") else None
        return "update" if key[0] in _VARIABLES else key[0]

    def allowed(self, step: int, key: Key, nudged: bool = True) -> float:
        plain, epsilon = self.plain[step][key], self.reference["epsilon"]
        least = max(drift.nudges(epsilon)) * epsilon * drift.norm(plain)
        if key[0] in _VARIABLES:  # An update is rounded to the precision of its variable.
            least += drift.EPSILON["float32"] * self.reference["steps"][step]["sizes"][key[0]]
        if key[0] == "metric" and epsilon > drift.EPSILON["float32"]:
            # With the margin, two rows change class. A metric that counts no rows gets a share.
            rows, size = self.reference["rows"], drift.norm(plain)
            count = size * sum(rows[: (step + 1) * self.reference["stride"]])
            least += 0.2 / rows[0] * (1 if abs(count - round(count)) < 1e-4 else min(size, 1))
        controls = [drift.distance(c[step].get(key, plain), plain) for c in self.controls]
        return drift.allowance(controls * nudged, least, np.size(plain))

    def gaps(self, runs: list[list[dict[Key, Any]]]) -> dict[str, float]:
        gaps: dict[str, float] = {}
        for run in runs:
            for values, plain in zip(run, self.plain, strict=False):
                for key in values:
                    if (column := self._column(key)) and key[0] not in ("optimizer", "state"):
                        gaps[column] = max(gaps.get(column, 0), drift.gap(values[key], plain[key]))
        return gaps

    def __call__(self, arm: Arm, record: Record, baseline: Record | None = None) -> Result:
        """Compares with the reference, or with `baseline` by the reference's allowances."""
        if error := record.get("error"):
            lacking = "such inputs, as of strings" if error["op"] == "_Arg" else "that op"
            advice = f"XLA lacks {lacking}. Move that work to the input pipeline, or replace it."
            lines = [error["line"]] if error["line"] else []
            cause = Cause("error", error["message"], lines, advice if error["op"] else "")
            return Result(arm.name, RAISES, record.get("device"), cause=cause)
        run = self._values(record["steps"])
        verdict = SAME if record["compiled"] == arm.xla else "the same: Keras turns XLA off for it"
        result = Result(arm.name, verdict, record["device"], self.gaps([run]))
        for step, plain in enumerate(self._values(baseline["steps"]) if baseline else self.plain):
            if step == len(run):
                result.cause = Cause("error", f"`fit` ended after {step} steps", [])
            elif key := self.first_difference(step, run[step], plain):
                result.cause = self.cause(arm, step, key, run[step], plain)
            if result.cause:
                result.verdict = DIFFERS
                break
        return result

    def first_difference(
        self, step: int, values: dict[Key, Any], plain: dict[Key, Any], nudged: bool = True
    ) -> Key | None:
        keys = [key for key in values if key in plain]
        off = [
            k for k in keys if drift.distance(values[k], plain[k]) > self.allowed(step, k, nudged)
        ]
        columns = [*map(self._column, off)]
        return next((k for k in off if "output" in columns or k[0] != "layer"), None)

    def cause(
        self, arm: Arm, step: int, key: Key, values: dict[Key, Any], plain: dict[Key, Any]
    ) -> Cause:
        (kind, name), about, size = key, {}, drift.norm(plain[key])
        if kind == "layer":
            about = self.about[key]
            name, lines = about["name"], about["lines"]
        elif kind in _VARIABLES:
            worst = np.argmax([*map(drift.distance, values[key], plain[key])])
            name, about = self.about["variables", kind][worst]
            lines = about["lines"] if kind == "state" else self.about["update"]
        else:
            lines = self.about.get(("metric", name)) or self.about[kind]
        ratio = drift.norm(values[key]) / size if size else None
        cause = Cause(
            kind, name, list(dict.fromkeys(lines)), "", step * self.reference["stride"] + 1
        )
        cause.gap, cause.ratio = drift.gap(values[key], plain[key]), ratio
        cause.allowed = self.allowed(step, key) / (size or 1)
        count, half = arm.replicas * arm.workers, drift.HALF_EPSILON["float16"]
        skipped = kind in _VARIABLES and not ratio
        if self.reference["epsilon"] == half and (skipped or cause.gap == np.inf):
            cause.advice = (
                "This float16 step overflowed in one arm only. Lower the initial loss scale, "
                "or compute that part in float32."
            )
        elif count > 1 and about.get("normalizes") and kind in ("layer", "state"):
            cause.advice = "Each replica takes its own statistics. Pass synchronized=True."
        elif (
            count > 1
            and kind in ("loss", "optimizer", "update")
            and abs((ratio or 0) / count - 1) < 0.2
        ):
            cause.advice = (
                "Replicas are summed, so a scalar mean or a clipped gradient counts once for each. "
                "Return one value per example, or in your own step use tf.nn.compute_average_loss."
            )
        elif count > 1:
            cause.advice = "A replica sees only its own rows. Look for what spans the whole batch."
        elif arm.xla and kind in ("layer", "loss"):
            cause.advice = "tfpatch.compare() on this code names the op."
        return cause
