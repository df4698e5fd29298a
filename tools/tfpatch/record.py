"""The two lists in a patched distribution: its RECORD, and the note of its patches."""

import base64
import csv
import hashlib
import io
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tfpatch import Error
from tfpatch.plan import Plan

NOTE = "tfpatch.json"


def note(plan: Plan, revision: int) -> dict[str, Any]:
    patches = {
        step.patch.name: {"subject": step.variant.header.split("\n")[0], "sha256": step.digest}
        for step in plan.steps
    }
    return {"revision": revision, "official_version": str(plan.version), "patches": patches}


def encode_note(plan: Plan, revision: int) -> bytes:
    return (json.dumps(note(plan, revision), indent=2) + "\n").encode()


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
    agreeing = set()
    for name, recorded, _ in _rows(record):
        if name in files:
            algorithm = recorded.partition("=")[0]
            known = algorithm in ("sha256", "sha384", "sha512")
            if known and recorded == _hash(files[name], algorithm):
                agreeing.add(name)
    return sorted(files.keys() - agreeing)


def updated(record: bytes, rename: Callable[[str], str], contents: Mapping[str, bytes]) -> bytes:
    """`record` after members are renamed, and `contents` replaced or added."""
    out = io.BytesIO()
    text = io.TextIOWrapper(out, "utf-8", newline="")
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows((rename(n), h, size) for n, h, size in _rows(record) if n not in contents)
    writer.writerows((rename(name), _hash(data), len(data)) for name, data in contents.items())
    text.flush()
    return out.getvalue()
