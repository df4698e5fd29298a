"""`tfpatch status`: which patches this process would import, and what is amiss."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from tfpatch import Error, installed
from tfpatch.installed import Install, record
from tfpatch.overlays import overlay
from tfpatch.series import Series, plan

APPLIED, MISSING = "applied", "missing"

_REBUILD = "Run `tfpatch wheel --install`"


def _origin(series: Series, install: Install) -> str:
    """A sentence on where the installed files come from, unless that is this series."""
    release, note = install.plan, record.decode_note(install.note)
    in_place = "Call tfpatch.activate() or use `tfpatch run`"
    if fork := record.fork_of(install.note):
        changed = len(record.official_files(install.note))
        return f"{release} is built from a fork ({fork}), which changes {changed} of its files."
    if install.note is None:
        if install.foreign_build:
            return f"{install} is {install.foreign_build}. {in_place}, which leave it in place."
        if install.installer == "uv":
            return f"{release} is as uv installed it, and `uv run` keeps it so. {in_place}."
        return (
            f"{release} is the official build. If it was patched before, an upgrade or a reinstall "
            f"dropped the fixes. {_REBUILD}, or call tfpatch.activate()."
        )
    if not note:
        other = f"a series that its unreadable {record.NOTE} does not identify"
    elif note["revision"] != series.revision:
        age = "an older" if note["revision"] < series.revision else "a newer"
        other = f"{age} series (revision {note['revision']}; this is {series.revision})"
    elif record.digests(install.note) != release.digests:
        other = f"an older or edited copy of series {series.revision}"
    else:
        return ""
    return f"{release} comes from {other}. {in_place if install.foreign_build else _REBUILD}."


def _describe(series: Series, install: Install) -> tuple[dict[str, Any], list[str]]:
    release, notes = install.plan, []
    files = overlay.visible(install)
    overlaid = not files.items() <= {**release.support, **install.files}.items()
    missing = release.missing_from(files)
    patches = [patch for patch in series.patches if patch.package == release.package.name]
    states = {
        p.name: release.skipped.get(p.name, MISSING if p.name in missing else APPLIED)
        for p in patches
    }
    # conda and distributions edit files after their RECORD is written.
    checked = install.record and not (install.foreign_build and install.note is None)
    edited = record.disagreeing(install.record, install.files) if checked else []
    if release.untested:
        notes.append(f"{release.untested}.")
    if edited:
        notes.append(
            f"{release}: edited by hand, or overwritten by another distribution, since it was "
            f"installed: {', '.join(edited)}. Reinstall it with pip's --force-reinstall."
        )
    if overlaid:
        notes.append(f"{install} is shown as `tfpatch run` or tfpatch.activate() serves it.")
    elif missing or install.note is not None:
        notes += filter(None, [_origin(series, install)])
    if missing and install.note is None:
        try:
            install.stock()
        except Error as error:
            notes.append(f"The series cannot patch these files: {error}.")
    package = {
        "distribution": release.distribution,
        "version": install.version,
        "location": str(install.root),
        "patches": states,
        "reasons": {p.name: p.limit for p in patches if states[p.name] == plan.NOT_APPLICABLE},
        "edited": edited,
        "groups": {p.name: p.group for p in patches if p.group},
    }
    return package, notes


def report(series: Series) -> dict[str, Any]:
    installs, refusals = installed.survey(series)
    beyond = [str(refusal) for refusal in refusals] or installed.strangers(series, installs)
    packages, notes = [], [f"{sentence}." for sentence in beyond]
    for install in installs:
        package, remarks = _describe(series, install)
        packages.append(package)
        notes += remarks
    tensorflows = [str(i) for i in installs if i.plan.package.name == "tensorflow"]
    if len(tensorflows) > 1:
        notes.append(
            f"Two TensorFlow distributions are installed: {' and '.join(tensorflows)}. They share "
            "one folder, so the later overwrote the other, and on Windows TensorFlow refuses to "
            "import if their versions differ. Uninstall both, then install one."
        )
    lacking = [p["distribution"] for p in packages if MISSING in p["patches"].values()]
    patched = [i.plan.distribution for i in installs if i.note is not None]
    if patched and (stock := [name for name in lacking if name not in patched]):
        notes.append(
            f"{' and '.join(patched)}: patched, but {' and '.join(stock)}: not. The initializers "
            "of tf.keras are Keras's and loss scaling is TensorFlow's, so each needs its patches."
        )
    if not packages and not notes:
        notes.append("Neither TensorFlow nor Keras is installed here.")
    complete = bool(packages) and not lacking and not beyond
    return {"revision": series.revision, "complete": complete, "packages": packages, "notes": notes}


def _rows(package: dict[str, Any], everything: bool) -> Iterator[tuple[str, str]]:
    """A row for each group, and for each patch that has none or stands out in its own."""
    groups: dict[str, dict[str, str]] = {}
    for name, state in package["patches"].items():
        reason = package["reasons"].get(name)
        group = groups.setdefault(package.get("groups", {}).get(name, ""), {})
        group[name] = f"{state} ({reason})" if reason else state
    for title, states in groups.items():
        counts = Counter(states.values())
        if title:
            short = Counter(package["patches"][n] for n in states) if len(counts) > 1 else counts
            yield title, ", ".join(f"{count} {state}" for state, count in short.items())
        mixed = len(counts.keys() - {plan.UPSTREAM}) > 1
        for name, state in states.items():
            stands_out = mixed and state not in (APPLIED, plan.UPSTREAM)
            if everything or stands_out or not title:
                yield "  " * bool(title) + name, state


def render(result: dict[str, Any], everything: bool = False) -> str:
    blocks = []
    for package in result["packages"]:
        rows = list(_rows(package, everything))
        width = max((len(name) for name, _ in rows), default=0)
        lines = (f"  {name:{width}}  {state}" for name, state in rows)
        blocks.append("\n".join([f"{package['distribution']} {package['version']}", *lines]))
    if result["notes"]:
        blocks.append("\n".join(f"* {note}" for note in result["notes"]))
    return "\n\n".join(blocks)
