"""Finds the official files behind those of a patched wheel, whichever series built it.

From revision 2 on, a wheel's note holds them. Revision 1 wheels only name their patches, so
revision1.json keeps those, by the digests in the note.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfpatch.installed import record
from tfpatch.series import diff
from tfpatch.series.plan import Files, Plan


def _revision_1(note: str | None) -> list[Any]:
    """The released patches that the note names, in order."""
    digests = record.digests(note).values()
    if not digests or "official_files" in record.decode_note(note):
        return []
    released = json.loads(Path(__file__).with_name("revision1.json").read_bytes())
    return [released[digest] for digest in digests if digest in released]


def changed_paths(note: str | None) -> list[str]:
    """The files that the wheel with this note changed, added or deleted."""
    old = [path for patch in _revision_1(note) for path in (*patch["hunks"], *patch["modules"])]
    return [*record.official_files(note), *old]


def official_files(plan: Plan, installed: Mapping[str, bytes], note: str | None) -> Files:
    # Reversing our own hunks keeps an edit by hand elsewhere in a file.
    if record.digests(note) == plan.digests:
        added = [path for path, data in record.official_files(note).items() if data is None]
        return {path: data for path, data in plan.peel(installed)[0].items() if path not in added}
    files = {**installed, **record.official_files(note)}
    for patch in reversed(_revision_1(note)):
        for path, texts in patch["hunks"].items():
            hunks = [diff.Hunk(path, 0, 0, tuple(text.split("\n"))).reversed() for text in texts]
            files[path] = diff.apply(files.get(path) or b"", hunks)
        files |= dict.fromkeys(patch["modules"])
    return plan.peel({path: data for path, data in files.items() if data is not None})[0]
