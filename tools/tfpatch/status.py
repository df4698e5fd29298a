"""`tfpatch status`: which patches the installed packages have, and what is amiss."""

import json
from typing import Any

from tfpatch import Error, installed, plan, record
from tfpatch.series import Series

APPLIED, MISSING = "applied", "missing"


def _from_another_series(series: Series, install: installed.Install) -> str:
    try:
        note = json.loads(install.note or "")
        revision = int(note["revision"])
        theirs = {name: patch["sha256"] for name, patch in note["patches"].items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        return f"a series that its unreadable {record.NOTE} does not identify"
    if revision != series.revision:
        age = "an older" if revision < series.revision else "a newer"
        return f"{age} series (revision {revision}; this is {series.revision})"
    ours = {step.patch.name: step.digest for step in install.plan.steps}
    return "" if theirs == ours else f"an older or edited copy of series {revision}"


def _describe(series: Series, install: installed.Install) -> tuple[dict[str, Any], list[str]]:
    todo, notes = install.plan, []
    stock, applied = todo.peel(install.files)
    states = {
        patch.name: todo.skipped.get(patch.name, APPLIED if patch.name in applied else MISSING)
        for patch in series.patches
        if patch.package == todo.package.name
    }
    reasons = {p.name: p.limit for p in series.patches if states.get(p.name) == plan.NOT_APPLICABLE}
    edited = record.disagreeing(install.record, install.files) if install.record else []
    if todo.untested:
        notes.append(f"{todo.untested}.")
    if edited:
        notes.append(
            f"{todo}: edited by hand, or overwritten by another distribution, since it was "
            f"installed: {', '.join(edited)}. Reinstall it with pip's --force-reinstall."
        )
    if install.note is not None:
        if other := _from_another_series(series, install):
            notes.append(f"{todo} comes from {other}. Run `tfpatch wheel` and install the result.")
    elif MISSING in states.values():
        notes.append(
            f"{todo} is the official build. If it was patched before, an upgrade or a reinstall "
            "dropped the fixes. Run `tfpatch wheel` and install the result."
        )
        try:
            todo.apply(stock)
        except Error as error:
            notes.append(f"The series cannot patch these files: {error}.")
    package = {
        "distribution": todo.distribution,
        "version": install.version,
        "location": str(install.root),
        "patches": states,
        "reasons": reasons,
        "edited": edited,
    }
    return package, notes


def report(series: Series) -> dict[str, Any]:
    packages, notes, tensorflows = [], [], []
    patched: list[str] = []
    stock: list[str] = []
    for name in installed.versions(series):
        try:
            install = installed.inspect(series, name)
        except Error as error:
            notes.append(f"{error}.")
            continue
        if install is None:
            continue
        package, remarks = _describe(series, install)
        packages.append(package)
        notes += remarks
        (stock if install.note is None else patched).append(name)
        if install.plan.package.name == "tensorflow":
            tensorflows.append(f"{name} {install.version}")
    if len(tensorflows) > 1:
        notes.append(
            f"Two TensorFlow distributions are installed: {' and '.join(tensorflows)}. They share "
            "one folder, so the later overwrote the other, and on Windows TensorFlow refuses to "
            "import if their versions differ. Uninstall both, then install one."
        )
    if patched and stock:
        notes.append(
            f"{' and '.join(patched)}: patched, but {' and '.join(stock)}: not. The initializers "
            "of tf.keras are Keras's and loss scaling is TensorFlow's, so each needs its own wheel."
        )
    if not packages and not notes:
        notes.append("Neither TensorFlow nor Keras is installed here.")
    return {"revision": series.revision, "packages": packages, "notes": notes}


def render(result: dict[str, Any]) -> str:
    blocks = []
    for package in result["packages"]:
        width = max(map(len, package["patches"]), default=0)
        lines = [f"{package['distribution']} {package['version']}"]
        for name, state in package["patches"].items():
            reason = package["reasons"].get(name)
            lines.append(f"  {name:{width}}  {state}" + (f" ({reason})" if reason else ""))
        blocks.append("\n".join(lines))
    if result["notes"]:
        blocks.append("\n".join(f"* {note}" for note in result["notes"]))
    return "\n\n".join(blocks)
