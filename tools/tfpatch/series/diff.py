"""Unified diffs: read, write, make and apply.

A hunk fits where its old lines stand exactly once in the file. Line numbers are
only for readers, so a hunk can move with a release but cannot land on a
look-alike, which `git apply` would allow.
"""

import difflib
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfpatch import Error

_RANGES = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@(.*)")
_FILE = re.compile(r"^--- a/", re.MULTILINE)


class Hunk(NamedTuple):
    path: str
    old_start: int
    new_start: int
    lines: tuple[str, ...]  # Each starts with " ", "-" or "+".
    label: str = ""  # The text after the ranges, by which a variant replaces the hunk.

    def without(self, mark: str) -> list[str]:
        """The old lines (without "+") or the new ones (without "-")."""
        return [line[1:] for line in self.lines if line[0] != mark]

    def reversed(self) -> "Hunk":
        swap = {"+": "-", "-": "+", " ": " "}
        lines = tuple(swap[line[0]] + line[1:] for line in self.lines)
        return Hunk(self.path, self.new_start, self.old_start, lines, self.label)

    def narrowed(self) -> "Hunk":
        """With half the indentation."""
        lines = (re.sub(r"^(.)( +)\2", r"\1\2", line) for line in self.lines)
        return self._replace(lines=tuple(lines))


class Misfit(Error):
    """A hunk has no single place in its file."""


def parse(text: str) -> tuple[str, list[Hunk]]:
    """Splits a patch with LF line ends into its header and its hunks."""
    first = _FILE.search(text)
    if not first:
        raise Error("it holds no diff (no line starts with '--- a/')")
    header = text[: first.start()]
    lines = text[first.start() :].removesuffix("\n").split("\n")
    numbered = enumerate(lines, header.count("\n") + 1)
    hunks: list[Hunk] = []
    path = ""
    for number, line in numbered:
        if line.startswith("--- a/"):
            path = line.removeprefix("--- a/").strip()
            if next(numbered, (0, ""))[1].strip() != f"+++ b/{path}":
                raise Error(f"line {number + 1} should be '+++ b/{path}'")
        elif ranges := _RANGES.match(line):
            body = _read_body(numbered, number, int(ranges[2] or 1), int(ranges[4] or 1))
            hunks.append(Hunk(path, int(ranges[1]), int(ranges[3]), body, ranges[5].strip()))
        elif line.strip():
            raise Error(f"line {number} belongs to no hunk: {line!r}")
    if not hunks or hunks[-1].path != path:
        raise Error(f"it has no hunk for {path}")
    if not header.strip():
        raise Error("it has no header: the text above the diff is its commit message")
    return header.strip(), hunks


def _read_body(
    numbered: Iterator[tuple[int, str]], start: int, old: int, new: int
) -> tuple[str, ...]:
    if not old:
        raise Error(f"the hunk at line {start} has no old line to be found by")
    body = []
    for _, line in numbered:
        line = line or " "  # Editors strip the blank of an empty context line.
        if line[0] not in " +-":
            break
        body.append(line)
        old -= line[0] != "+"
        new -= line[0] != "-"
        if old == new == 0:
            return tuple(body)
    else:
        if old == new > 0:  # Editors also drop empty lines at the end of a file.
            return (*body, *" " * old)
    raise Error(f"the hunk at line {start} does not have the lines that it counts")


def render(header: str, hunks: Sequence[Hunk]) -> str:
    out = [header, ""]
    for path, group in itertools.groupby(hunks, lambda hunk: hunk.path):
        out += [f"--- a/{path}", f"+++ b/{path}"]
        for hunk in group:
            old, new = len(hunk.without("+")), len(hunk.without("-"))
            ranges = f"@@ -{hunk.old_start},{old} +{hunk.new_start},{new} @@ {hunk.label}"
            out += [ranges.rstrip(), *hunk.lines]
    return "\n".join(out) + "\n"


def lf(data: bytes) -> bytes:
    """`data` with LF line ends, which is how the tool compares and keeps all text."""
    return data.replace(b"\r\n", b"\n")


def text(path: object, data: bytes) -> str:
    """The text of the file `path`, whatever line ends or byte order mark an editor gave it."""
    try:
        return lf(data).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Error(f"{path} is not UTF-8 text, at line {line}; save it as UTF-8") from None


def with_line_ends_of(model: bytes, data: bytes) -> bytes:
    """`data` with CRLF line ends if `model` has those, else with LF ones."""
    return lf(data).replace(b"\n", b"\r\n" if b"\r\n" in model else b"\n")


def _lines(data: bytes) -> list[str]:
    text = lf(data).decode("utf-8", "surrogateescape")
    return text.removesuffix("\n").split("\n") if text else []


def _places(block: list[str], lines: list[str]) -> list[int]:
    # By its longest line, which is the rarest, so that `list.index` does the searching.
    anchor = max(block, key=len)
    offset, places, at = block.index(anchor), [], -1
    for _ in range(lines.count(anchor)):
        at = lines.index(anchor, at + 1)
        if at >= offset and lines[at - offset : at - offset + len(block)] == block:
            places.append(at - offset)
    return places


def apply(data: bytes, hunks: Sequence[Hunk]) -> bytes:
    """One file with its hunks applied. Other lines keep their bytes."""
    lines, raw = _lines(data), io.BytesIO(data).readlines()
    placed = []
    for hunk in hunks:
        places = _places(hunk.without("+"), lines)
        if len(places) != 1:
            found = f"matches {len(places)} places" if places else "matches nowhere"
            raise Misfit(f"the hunk for line {hunk.old_start} {found}")
        placed.append((places[0], hunk))
    out, position = [], 0
    for start, hunk in sorted(placed):
        if start < position:
            raise Misfit(f"the hunk for line {hunk.old_start} overlaps another")
        out += raw[position:start]
        position = start
        for line in hunk.lines:
            if line[0] == "+":
                added = f"{line[1:]}\n".encode("utf-8", "surrogateescape")
                out.append(with_line_ends_of(raw[start], added))
            elif line[0] == " ":
                out.append(raw[position])
            position += line[0] != "+"
    return b"".join(out + raw[position:])


def fits(data: bytes, *hunks: Hunk) -> bool:
    try:
        apply(data, hunks)
    except Misfit:
        return False
    return True


def make(path: str, before: bytes, after: bytes) -> list[Hunk]:
    """Hunks with the least context that places them, forwards and in reverse."""
    old, new = _lines(before), _lines(after)
    opcodes = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    # One row per line of the whole-file diff; a hunk is a slice of the rows.
    rows: list[str] = []
    spans = []
    for tag, i1, i2, j1, j2 in opcodes:
        if tag == "equal":
            rows += [" " + line for line in old[i1:i2]]
        else:
            start = len(rows)
            rows += ["-" + line for line in old[i1:i2]] + ["+" + line for line in new[j1:j2]]
            spans.append((start, len(rows)))

    def cut(start: int, end: int) -> Hunk:
        above = [row[0] for row in rows[:start]]
        first_old, first_new = start - above.count("+"), start - above.count("-")
        return Hunk(path, first_old + 1, first_new + 1, tuple(rows[start:end]))

    def widen(start: int, end: int) -> tuple[int, int]:
        # `git apply` needs a line below. A replaced line or a new import can do without
        # one above, and then fits where a release or another patch has changed that one.
        changed = rows[start:end]
        replaces = {"-", "+"} <= {row[0] for row in changed}
        imports = all(row.startswith(("+import ", "+from ")) for row in changed)
        for context in range(0 if replaces or imports else 1, len(rows) + 1):
            span = max(0, start - context), min(len(rows), end + max(context, 1))
            hunk = cut(*span)
            sides = (hunk.without("+"), old), (hunk.without("-"), new)
            if all(block and len(_places(block, lines)) == 1 for block, lines in sides):
                return span
        raise Error(f"{path}: a patch cannot empty a file or fill an empty one")

    # Changes whose contexts would meet become one hunk.
    index = 0
    while index < len(spans) - 1:
        if widen(*spans[index])[1] > widen(*spans[index + 1])[0]:
            spans[index : index + 2] = [(spans[index][0], spans[index + 1][1])]
            index = max(0, index - 1)
        else:
            index += 1
    return [cut(*widen(*span)) for span in spans]
