"""Carries an author's edit over to the hunks of a patch and its variants."""

import contextlib
import difflib
import itertools
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from tfpatch import Error
from tfpatch.series import Variant, diff
from tfpatch.series.diff import Hunk, fits


class Change(NamedTuple):
    """Hunks that go, and the one that takes their place. Either side can be empty."""

    old: list[Hunk]
    new: list[Hunk]


def _likeness(one: Hunk, other: Hunk) -> float:
    return difflib.SequenceMatcher(None, "\n".join(one.lines), "\n".join(other.lines)).ratio()


def changes(old: Sequence[Hunk], path: str, before: bytes, after: bytes) -> list[Change]:
    """How one file's hunks have to change. Those that still hold stay, context and all."""
    fitting = [hunk for hunk in old if fits(before, hunk)]
    if fits(before, *old) and diff.apply(before, old) == after:
        return []
    kept = [hunk for hunk in fitting if fits(after, hunk.reversed())]
    while True:
        new: list[Hunk] = []
        with contextlib.suppress(diff.Misfit):
            new = diff.make(path, before, diff.apply(after, [hunk.reversed() for hunk in kept]))
            if diff.apply(before, kept + new) == after:
                break
        if not kept:
            raise Error(f"{path}: a patch cannot change the final newline")
        apart = [hunk for hunk in kept if all(fits(before, hunk, other) for other in new)]
        kept = apart if apart != kept else []

    # A new hunk succeeds the old ones that it overlaps. One that no longer fits has no place.
    gone = [hunk for hunk in old if hunk not in kept]
    found = [Change([o for o in gone if o in fitting and not fits(before, o, n)], [n]) for n in new]
    for hunk in (hunk for hunk in gone if not any(hunk in change.old for change in found)):
        free = [change for change in found if not change.old]
        like = max(free, key=lambda change: _likeness(hunk, change.new[0]), default=None)
        if like and _likeness(hunk, like.new[0]) > 0.5:
            like.old.append(hunk)
        else:
            found.append(Change([hunk], []))
    return found


def _sorted(hunks: Sequence[Hunk], model: Sequence[Hunk]) -> list[Hunk]:
    paths = list(dict.fromkeys(hunk.path for hunk in [*model, *hunks]))
    return sorted(hunks, key=lambda hunk: (paths.index(hunk.path), hunk.old_start))


def _dropping(variant: Variant, labels: set[str]) -> Variant:
    """A variant that still keeps the hunks of these labels out."""
    lost = ", ".join(sorted(labels - variant.labels))
    return variant._replace(header=f"{variant.header}\nDrops: {lost}") if lost else variant


def in_place(files: Sequence[Variant], edits: Sequence[Change]) -> list[Variant]:
    """The main file and the variants in use, each with the successors of its own hunks."""
    home: Mapping[Hunk, int] = {hunk: i for i, file in enumerate(files) for hunk in file.hunks}
    gone = [hunk for edit in edits for hunk in edit.old]
    hunks = [[hunk for hunk in file.hunks if hunk not in gone] for file in files]
    for old, new in edits:
        (index, label), *others = {(home[hunk], hunk.label) for hunk in old} or {(0, "")}
        if others:
            raise Error(
                f"the edit at {old[0].path}:{old[0].old_start} joins hunks that vary apart; "
                f"make it by hand in {files[0].file} and its variants"
            )
        hunks[index] += [hunk._replace(label=label) for hunk in new]
    edited = [
        file if set(own) == set(file.hunks) else file._replace(hunks=_sorted(own, file.hunks))
        for file, own in zip(files, hunks, strict=True)
    ]
    variants = zip(edited[1:], files[1:], strict=True)
    return [edited[0], *(_dropping(new, old.labels) for new, old in variants)]


def as_variant(
    files: Sequence[Variant], edits: Sequence[Change], variant: Variant, taken: set[str]
) -> list[Variant]:
    """The files, with a label on each hunk that changes, and then `variant` with the changes."""
    labels: dict[Hunk, str] = {}
    for hunk in (hunk for edit in edits for hunk in edit.old):
        names = (f"{PurePosixPath(hunk.path).stem}{n}" for n in itertools.count(1))
        labels[hunk] = hunk.label or next(n for n in names if n not in {*taken, *labels.values()})
    hunks = [n._replace(label=labels[old[0]] if old else "") for old, new in edits for n in new]
    # A variant replaces every hunk of a label, so it repeats those that stay.
    in_use = files[0].varied(files[1:]).hunks
    hunks += [hunk for hunk in in_use if hunk not in labels and hunk.label in labels.values()]
    labelled = [
        file._replace(hunks=[h._replace(label=labels.get(h, h.label)) for h in file.hunks])
        for file in files
    ]
    variant = variant._replace(hunks=_sorted(hunks, in_use))
    return [*labelled, _dropping(variant, set(labels.values()))]
