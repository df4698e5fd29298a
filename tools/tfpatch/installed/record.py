"""The two lists in a patched distribution: its RECORD, and the note of its patches."""

import base64
import csv
import functools
import hashlib
import io
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from packaging.version import Version

from tfpatch import Error
from tfpatch.series import escapes
from tfpatch.series.plan import Plan

NOTE = "tfpatch.json"

# A file's bytes, or None where there is to be no such file.
Changed = Mapping[str, bytes | None]


def unpatched(version: str) -> Version:
    """The version of the wheel that a patched one was made from."""
    return Version(re.sub(r"[+.]tfpatch\..*", "", version))


def note(plan: Plan, revision: int) -> dict[str, Any]:
    patches = {
        step.patch.name: {"subject": step.variant.subject, "sha256": step.digest}
        for step in plan.steps
    }
    return {"revision": revision, "official_version": str(plan.version), "patches": patches}


def encode_note(
    plan: Plan, revision: int, official: Changed | None = None, fork: str = ""
) -> bytes:
    """`official` holds the files that the wheel changes, as they were."""
    fields = note(plan, revision) | ({"patches": {}, "fork": fork} if fork else {})
    if official is not None:  # Latin-1 gives each byte a character.
        fields["official_files"] = {
            path: None if old is None else old.decode("latin-1") for path, old in official.items()
        }
    return (json.dumps(fields, indent=2) + "\n").encode()


@functools.cache
def decode_note(text: str | None) -> dict[str, Any]:
    """Empty if there is no note, or it is damaged."""
    try:
        fields: dict[str, Any] = json.loads(text or "")
        whole = isinstance(fields["revision"], int)
        whole &= all(patch["sha256"] for patch in fields["patches"].values())
        return fields if whole and not any(map(escapes, fields.get("official_files", ()))) else {}
    except (ValueError, KeyError, TypeError, AttributeError):
        return {}


def digests(text: str | None) -> dict[str, str]:
    return {name: patch["sha256"] for name, patch in decode_note(text).get("patches", {}).items()}


def fork_of(text: str | None) -> str:
    """What identifies the fork that a wheel was built from, if it was."""
    return str(decode_note(text).get("fork", ""))


def official_files(text: str | None) -> Changed:
    files = decode_note(text).get("official_files", {})
    return {path: None if data is None else data.encode("latin-1") for path, data in files.items()}


def _hash(data: bytes, algorithm: str = "sha256") -> str:
    digest = hashlib.new(algorithm, data).digest()
    return f"{algorithm}={base64.urlsafe_b64encode(digest).rstrip(b'=').decode()}"


def _rows(record: bytes) -> Iterator[list[str]]:
    try:
        for row in csv.reader(io.TextIOWrapper(io.BytesIO(record), "utf-8", newline="")):
            if len(row) == 3:
                yield row
            elif row:
                raise csv.Error(f"the row for {row[0][:200]!r} does not have three fields")
    except (csv.Error, UnicodeDecodeError) as error:
        raise Error(f"its RECORD is malformed: {error}") from None


def disagreeing(record: bytes, files: Mapping[str, bytes]) -> list[str]:
    """Those of `files` that `record` does not list as they are."""
    agreeing, names = set(), {name.encode() for name in files}
    # Parsing all of TensorFlow's rows would be a fifth of `tfpatch status`.
    lines = [row for row in record.splitlines() if row.rsplit(b",", 2)[0].strip(b'"') in names]
    for name, recorded, _ in _rows(b"\n".join(lines)):
        algorithm = recorded.partition("=")[0]
        known = algorithm in ("sha256", "sha384", "sha512")
        if known and recorded == _hash(files.get(name, b""), algorithm):
            agreeing.add(name)
    return sorted(files.keys() - agreeing)


def libraries_differ(record: bytes, other: bytes) -> bool:
    """Whether two RECORDs list a compiled file with different contents."""
    ours, theirs = (
        {name: digest for name, digest, _ in _rows(listing) if re.search(r"\.(so|pyd)\b", name)}
        for listing in (record, other)
    )
    return any(digest and theirs.get(name, digest) != digest for name, digest in ours.items())


def updated(record: bytes, rename: Callable[[str], str], contents: Changed) -> bytes:
    """`record` after members are renamed, and `contents` replaced, added or deleted."""
    out = io.BytesIO()
    text = io.TextIOWrapper(out, "utf-8", newline="")
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows((rename(n), h, size) for n, h, size in _rows(record) if n not in contents)
    writer.writerows((rename(n), _hash(d), len(d)) for n, d in contents.items() if d is not None)
    text.flush()
    return out.getvalue()
