"""What `tfpatch verify` has found, and its text. `--json` prints the same classes."""

import linecache
import math
import os
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tfpatch.verify.judge import COLUMNS, Result

_SUBJECTS = {
    "layer": "the first layer that differs is {}",
    "loss": "the layers agree, but the {} does not",
    "metric": "the layers and the loss agree, but the metric {} does not",
    "update": "the layers and the logs agree, but the optimizer's update of {} does not",
    "optimizer": "the layers and the logs agree, but the optimizer's update does not, in {}",
    "state": "the layers and the logs agree, but the variable {} does not",
    "error": "{}",
}


@dataclass
class Stock:
    arms: list[Result]
    needs: list[str]


@dataclass
class Report:
    agree: bool
    checked: dict[str, Any]  # Which "fit", or None for a loop; its "line"; whether "patched".
    rows: list[int]  # Of each frozen batch.
    device: str
    controls: dict[str, dict[str, float]]
    arms: list[Result]
    patched: list[Result]  # The arms that differ without the patches, with them.
    notes: list[str]
    stock: Stock | None

    @property
    def status(self) -> int:
        arms = self.arms + (self.stock.arms if self.stock else [])
        return 0 if self.agree else 1 if any(arm.cause for arm in arms) else 2


def some(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")


def _figure(gap: float | None) -> str:
    if not gap or math.isinf(gap):
        return "-" if gap is None else f"{gap:g}"
    return f"{gap:.0e}" if gap < 0.001 else f"{gap:.1%}" if gap < 0.1 else f"{gap:.0%}"


def _fill(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 96, initial_indent=indent, subsequent_indent="  ")


def _short(place: str) -> str:
    return place.removeprefix(os.getcwd() + os.sep)


def _subject(checked: dict[str, Any]) -> str:
    what = f"`fit` number {checked['fit']}" if checked["fit"] else "the loop"
    where = f" at {_short(checked['line'])}" * bool(checked["line"])
    later = f" The next takes --fit={checked['fit'] + 1}." if checked["fit"] else ""
    return _fill(
        f"Checked {what}{where}, with{'out' * (not checked['patched'])} the patches.{later}"
    )


def explain(result: Result, names: str = "") -> str:
    cause = result.cause
    assert cause
    lines = [_fill(f"{names}{': ' * bool(names)}{_SUBJECTS[cause.kind].format(cause.name)}")]
    if cause.step:
        scale = f", {cause.ratio:.2f} times as large" if abs((cause.ratio or 1) - 1) > 0.2 else ""
        figures = f"{_figure(cause.gap)} off{scale}; rounding explains {_figure(cause.allowed)}"
        lines.append(f"  At step {cause.step} it is {figures}.")
    for place in cause.lines[:3]:
        file, _, number = place.rpartition(":")
        code = linecache.getline(file, int(number)).strip()
        lines.append(f"  {_short(place)}: {code[:70]}")
    return "\n".join([*lines, *([_fill(cause.advice, "  ")] if cause.advice else [])])


def render(report: Report) -> str:
    def row(name: str, cells: Iterable[str], verdict: str = "") -> str:
        return f"{name:22}{''.join(f'{cell:>9}' for cell in cells)}  {verdict}".rstrip()

    def figures(gaps: dict[str, float]) -> list[str]:
        return [_figure(gaps.get(column)) for column in COLUMNS]

    arms = {arm.name: arm for arm in report.arms}
    arms |= {f"stock, {arm.name}": arm for arm in (report.stock.arms if report.stock else [])}
    arms |= {f"{arm.name} (patched)": arm for arm in report.patched}
    sizes = " and ".join(map(str, dict.fromkeys(filter(None, report.rows))))
    steps = f"{len(report.rows)} step{'s' * (len(report.rows) > 1)}" + f" of {sizes} rows" * bool(
        sizes
    )
    table = [
        _subject(report.checked),
        f"Largest gaps to plain training on one {report.device}, in {steps}:",
        row("", COLUMNS),
    ]
    table += [row(name, figures(gaps), "control") for name, gaps in report.controls.items()]
    causes: dict[object, list[str]] = {}  # Arms with one cause share a paragraph.
    for name, arm in arms.items():
        elsewhere = f" (on {arm.device})" * (arm.device not in (None, report.device))
        table.append(row(name, figures(arm.gaps), arm.verdict + elsewhere))
        if arm.cause:
            causes.setdefault((arm.cause.kind, arm.cause.name), []).append(name)
    parts = ["\n".join(table)]
    parts += [explain(arms[names[0]], " and ".join(names)) for names in causes.values()]
    for text in dict.fromkeys(arm.help for arm in arms.values() if arm.help):
        parts.append(_fill(f"{' and '.join(n for n in arms if arms[n].help == text)}: {text}"))
    if report.stock:
        needs = ", ".join(report.stock.needs)
        parts.append(_fill(f"This script needs {needs or 'no patch in these steps'}."))
    return "\n\n".join([*parts, *map(_fill, report.notes)])
