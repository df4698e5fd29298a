"""What a fork has changed since its base, and whether that can do without a real build."""

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from tfpatch import Error
from tfpatch.checkouts.checkout import HISTORY, recognise
from tfpatch.checkouts.git import Git
from tfpatch.series import Series, diff

_RELEASE_TAG = re.compile(r"tag: (v\d+\.\d+\.\d+(?:-?rc\d+)?)(?:,|$)", re.MULTILINE)
_PASSED_OVER = re.compile(
    r"""
      _(test|benchmark)\.\w+$ | /conftest\.py$                  # Tests,
    | /(tests?|test_?data|golden)/(?!.*\.py$)                   # their data,
    | /BUILD(\.\w+)?$                                           # BUILD files,
    | \.(md|rst|txt|ipynb|png|jpe?g|gif|svg)$ | /g3doc/         # docs,
    | /\.[^/]*$ | (~|\.(orig|rej|bak|log|pyc))$                 # and what tools leave around.
    """,
    re.VERBOSE,
)
# Python that a wheel does not take as it is, since the build generates the API from it.
_GENERATORS = re.compile(
    r"keras/(?!src/) | third_party/ | tensorflow/([^/]+$ | tools/pip_package/ | python/tools/api/)",
    re.VERBOSE,
)
_EXPORT = re.compile(rb"(?:tf|keras)_export\(([^)]*)\)(\.export_constant\([^)]*\))?")
_MARKERS = re.compile(rb"^<{7} .*?^={7}$.*?^>{7} ", re.MULTILINE | re.DOTALL)
_DEFINITION = re.compile(rb"^(?:def|class) (\w+)", re.MULTILINE)


class Edit(NamedTuple):
    """A file with LF line ends. None stands for no file."""

    before: bytes | None
    after: bytes | None


class Changes(NamedTuple):
    package: str
    base: str  # As the user knows it.
    release: Version | None  # That of the tag, if the base is one.
    edits: dict[str, Edit]

    @property
    def label(self) -> str:
        """Depends on the edits alone. It starts with a letter, or a version could lose zeros."""
        digest = hashlib.sha256()
        for path, edit in sorted(self.edits.items()):
            sizes = [data and len(data) for data in edit]
            digest.update(ascii((path, sizes)).encode() + b"".join(filter(None, edit)))
        return "c" + digest.hexdigest()[:11]


def _exports(source: bytes | None) -> set[bytes]:
    """The public names that a module declares, each with what it decorates."""
    if not source or b"_export(" not in source:
        return set()
    found = set()
    for export in _EXPORT.finditer(source):
        lead = source[source.rfind(b"\n", 0, export.start()) + 1 : export.start()]
        if re.fullmatch(rb"\s*(@|\w+ = )?(\w+\.)?", lead):  # Not in a comment or a sentence.
            decorated = _DEFINITION.search(source, export.end()) if b"@" in lead else None
            words = re.findall(rb"[\w.]+", export[0]) + ([decorated[1]] if decorated else [])
            found.add(b" ".join(words))
    return found


def _base(git: Git, since: str | None) -> tuple[str, str, Version | None]:
    """The commit to compare with, its name, and its release."""
    if since is not None:
        # Upstream's branch may have moved on.
        found = git.run("merge-base", "--end-of-options", since, "HEAD")
        if found.returncode:
            raise Error(f"--since {since} names no commit that {git.folder} shares history with")
        return found.stdout.decode().strip(), since, None
    tags = _RELEASE_TAG.findall(git.log("%D", "--decorate=short", f"-{HISTORY}", "HEAD"))
    if not tags:
        raise Error(
            f"the last {HISTORY} commits of {git.folder} have no release tag, such as v2.22.0; "
            "fetch upstream's tags, or name the base with --since REF"
        )
    tag = max(tags, key=Version)
    return f"refs/tags/{tag}", tag, Version(tag)


def _is_test(path: str, edit: Edit) -> bool:
    """By its name alone, test_util.py would be one."""
    tests = any(mark in (edit.after or b"") for mark in (b"def test", b"test.main()"))
    return "/test_" in path and edit.before is None and tests


def _working_copy(git: Git, path: str) -> bytes:
    file = git.folder / path
    if file.is_file():
        return file.read_bytes()
    if file.is_symlink():
        raise Error("a symbolic link to a folder, or to nothing; put the files in its place")
    # A sparse checkout has it in the index only.
    if file.is_dir() or (data := git.read("", path)) is None:
        raise Error("a submodule or another repository, whose changes cannot be read")
    return data


def read(series: Series, checkout: Path, since: str | None) -> Changes:
    """The changes to Python sources, committed or not."""
    git = Git(checkout)
    package, _ = recognise(git)
    if unmerged := git("diff", "--name-only", "--diff-filter=U").splitlines():
        raise Error(f"{checkout} has unresolved conflicts, as in {unmerged[0]}; resolve them first")
    commit, base, release = _base(git, since)
    folders = ["--", package, "third_party"]
    listed = git("diff", "--name-status", "--no-renames", "-z", commit, *folders).split("\0")
    kinds = dict(zip(listed[1::2], listed[::2], strict=False))
    untracked = git("ls-files", "--others", "--exclude-standard", "-z", *folders).split("\0")
    kinds |= dict.fromkeys(filter(None, untracked), "A")
    extras = [path for p in series.packages for path in p.extras]
    paths = [p for p in sorted(kinds) if p not in extras and not _PASSED_OVER.search(p)]

    originals = git.read_all(commit, paths)
    edits, refused = {}, []
    for path in paths:
        before = diff.lf(originals[path]) if path in originals else None
        try:
            after = None if kinds[path] == "D" else diff.lf(_working_copy(git, path))
        except Error as error:
            refused.append(f"{path}: {error}")
            continue
        if before == after or _is_test(path, Edit(before, after)):
            continue
        if _MARKERS.search(after or b"") and not _MARKERS.search(before or b""):
            raise Error(f"{checkout / path} has unresolved conflicts; remove their markers first")
        if not path.endswith((".py", ".pyi")):
            refused.append(f"{path}: not a Python source")
        elif _GENERATORS.match(path):
            refused.append(f"{path}: only the build reads or writes it")
        elif _exports(before) != _exports(after):
            refused.append(f"{path}: changes the exported API, which the build generates")
        edits[path] = Edit(before, after)
    if refused:
        lines = [f"these changes since {base} need a real build:", *refused[:20]]
        lines += [f"and {len(refused) - 20} more"] * (len(refused) > 20)
        hint = "\nIf they are upstream's, name the fork's base with --since REF." * bool(release)
        raise Error("\n  ".join(lines) + hint)
    return Changes(package, base, release, edits)
