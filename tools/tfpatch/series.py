"""Reads series.toml and the patch files that it names."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from tfpatch import Error, diff, groups, renamed, schema

# An installed tool carries the series as package data; a clone has it at the top.
PACKAGED = Path(__file__).parent / "data"
DEFAULT_ROOT = PACKAGED if PACKAGED.is_dir() else Path(__file__).parents[2]

_DROPS = re.compile(r"^Drops: (.+)", re.MULTILINE)
_NARROW = re.compile(r"^Indent: 2\s*$", re.MULTILINE)


class Move(NamedTuple):
    """In these releases, what patches call `path` lies at `to`."""

    releases: SpecifierSet
    path: str
    to: str


@dataclass(frozen=True)
class Package:
    """A code base, and the distributions and releases that carry it."""

    name: str
    distributions: list[str]
    oldest: Version
    newest: Version
    moves: list[Move]
    extras: list[str] = field(default_factory=list)
    other_tests_on: SpecifierSet = field(default_factory=SpecifierSet)


class Variant(NamedTuple):
    """A patch file, and the releases that it is for."""

    releases: SpecifierSet
    file: str
    header: str
    hunks: list[diff.Hunk]
    padded: tuple[tuple[int, str], ...] = ()  # The lines that end in blanks, with their numbers.

    @property
    def labels(self) -> set[str]:
        """Of the hunks that this file, as a hunk variant, replaces or drops."""
        dropped = " ".join(_DROPS.findall(self.header)).replace(",", " ").split()
        return {*dropped, *(hunk.label for hunk in self.hunks if hunk.label)}

    @property
    def narrows(self) -> bool:
        """Whether this variant's releases indent by two spaces, and the main file's by four."""
        return bool(_NARROW.search(self.header))

    def varied(self, hunk_variants: Iterable["Variant"]) -> "Variant":
        """This file with the hunks of `hunk_variants` in the place of its own."""
        hunks = self.hunks
        for variant in hunk_variants:
            kept = [hunk for hunk in hunks if hunk.label not in variant.labels]
            hunks = [hunk.narrowed() if variant.narrows else hunk for hunk in kept] + variant.hunks
        return self._replace(hunks=hunks)


@dataclass(frozen=True)
class Patch:
    """One fix. docs/contributing.md describes the fields."""

    name: str
    package: str
    variants: list[Variant]  # Of the key `diff`: whole patches.
    modules: list[str]
    tests: list[str]
    needs: list[str]
    upstream: SpecifierSet | None
    limit: str
    frozen: str
    hunk_variants: list[Variant] = field(default_factory=list)  # Of the key `variant`.
    support: list[str] = field(default_factory=list)
    group: str = ""
    fork_only: str = ""

    def variant_for(self, release: Version) -> Variant | None:
        """The patch as that release takes it, if it does."""
        whole = next((v for v in self.variants if release in v.releases), None)
        return whole and whole.varied(v for v in self.hunk_variants if release in v.releases)


@dataclass(frozen=True)
class Series:
    root: Path
    revision: int
    packages: list[Package]
    patches: list[Patch]
    other_tests: list[str]
    slow_tests: list[str] = field(default_factory=list)
    bugs: list[schema.Bug] = field(default_factory=list)
    releases: list[schema.Release] = field(default_factory=list)
    old_paths: list[renamed.Renamed] = field(default_factory=list)

    @property
    def distributions(self) -> list[str]:
        return list(dict.fromkeys(d for p in self.packages for d in p.distributions))

    @property
    def tops(self) -> dict[str, str]:
        """The importable packages, each with a distribution that provides it."""
        tops: dict[str, str] = {}
        for package in self.packages:
            for patch in self.patches:
                if patch.package == package.name and patch.variants[0].hunks:
                    top = patch.variants[0].hunks[0].path.partition("/")[0]
                    tops.setdefault(top, package.distributions[0])
        return tops

    @property
    def files(self) -> set[str]:
        """The files that decide what patched code is."""
        diffs = (v.file for patch in self.patches for v in patch.variants + patch.hunk_variants)
        modules = (module for patch in self.patches for module in patch.modules + patch.support)
        return {"series.toml", *diffs, *modules}

    @property
    def tests(self) -> list[str]:
        """Every in-tree test file: the one list that pytest and Bazel follow."""
        return sorted({*self.other_tests, *(t for p in self.patches for t in p.tests)})

    def read(self, path: str) -> bytes:
        return _text(self.root / path).encode()

    def require(self, names: list[str]) -> None:
        known = [patch.name for patch in self.patches]
        for name in names:
            if name not in known:
                raise Error(f"no patch is named {name!r}; the series has {', '.join(known)}")


def dependants(patches: Iterable[Patch], names: Collection[str]) -> list[str]:
    """The others among `patches` that cannot do without those named."""
    found: list[str] = []
    for patch in patches:
        if patch.name not in names and {*names, *found}.intersection(patch.needs):
            found.append(patch.name)
    return found


def with_needs(patches: Sequence[Patch], names: Iterable[str]) -> set[str]:
    """The names, and those of the patches that they cannot do without."""
    wanted = set(names)
    for patch in reversed(patches):
        if patch.name in wanted:
            wanted.update(patch.needs)
    return wanted


def all_but(patches: Sequence[Patch], names: Iterable[str]) -> list[str]:
    """What to leave out in order to have only the named patches and their needs."""
    wanted = with_needs(patches, names)
    return [patch.name for patch in patches if patch.name not in wanted]


def _text(path: Path) -> str:
    """A file of the series, whatever line ends git or an editor gave it."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Error(f"{path} is not UTF-8 text") from None
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None


def escapes(path: str) -> bool:
    """Whether `path`, joined to a folder, could lie outside it on some platform."""
    dotted = ".." in path and ".." in PurePosixPath(path).parts
    return dotted or path.startswith("/") or "\\" in path or ":" in path


def _inside(path: str) -> str:
    if escapes(path):
        raise Error(f"{path!r} is not a relative path with forward slashes")
    return path


def _files(root: Path, paths: list[str]) -> list[str]:
    for path in paths:
        if not os.path.isfile(os.path.join(root, _inside(path))):
            raise Error(f"the file {path} does not exist")
    return paths


def _inits(root: Path, paths: list[str]) -> list[str]:
    """The `__init__.py` of each new package that one of `paths` lies in."""
    folders = {"/".join(p.split("/")[:n]) for p in paths for n in range(2, p.count("/") + 1)}
    inits = (f"{folder}/__init__.py" for folder in sorted(folders))
    return [init for init in inits if init not in paths and os.path.isfile(f"{root}/{init}")]


def _package(table: schema.Package) -> Package:
    moves = [Move(SpecifierSet(row.releases), row.path, _inside(row.to)) for row in table.moved]
    releases = Version(table.oldest), Version(table.newest)
    extras = [_inside(path) for path in table.extras]
    others = SpecifierSet(table.other_tests_on)
    return Package(table.name, table.distributions, *releases, moves, extras, others)


def _variant(root: Path, releases: str, file: str) -> Variant:
    text = _text(root / _inside(file))
    try:
        only_header = (_DROPS.search(text) or _NARROW.search(text)) and "\n@@" not in text
        header, hunks = (text.strip(), []) if only_header else diff.parse(text)
        for hunk in hunks:
            _inside(hunk.path)
    except Error as error:
        raise Error(f"the patch {file} is malformed: {error}") from None
    lines = enumerate(text.split("\n"), 1)
    padded = tuple((n, line) for n, line in lines if line.endswith((" ", "\t")) and line[1:])
    return Variant(SpecifierSet(releases), file, header, hunks, padded)


def _patch(root: Path, table: schema.Patch) -> Patch:
    if not table.package:
        raise Error(f"patch {table.name} needs a `package` or a `group`")
    if not isinstance(table.diff, dict) or not table.diff or not table.tests:
        raise Error(f"patch {table.name} needs a diff and a test")
    return Patch(
        name=table.name,
        package=table.package,
        variants=[_variant(root, *item) for item in table.diff.items()],
        modules=_files(root, _inits(root, table.modules + table.tests) + table.modules),
        tests=_files(root, table.tests),
        needs=table.needs,
        upstream=SpecifierSet(table.upstream) if table.upstream else None,
        limit=table.limit,
        frozen=table.frozen,
        hunk_variants=[_variant(root, *item) for item in table.variant.items()],
        support=_files(root, _inits(root, table.support) + table.support),
        group=table.group.partition(".")[2],
        fork_only=table.fork_only,
    )


def _check_names(series: Series) -> None:
    seen: list[str] = []
    for patch in series.patches:
        if patch.name in seen:
            raise Error(f"two patches are named {patch.name}")
        if patch.package not in [package.name for package in series.packages]:
            raise Error(f"patch {patch.name} is for the unknown package {patch.package!r}")
        if later := [name for name in patch.needs if name not in seen]:
            raise Error(f"patch {patch.name} needs {later[0]!r}, which is not before it")
        seen.append(patch.name)
    for row in series.old_paths:
        _inside(row.path)
    series.require([name for bug in series.bugs for name in bug.cured_by])


def load(root: Path = DEFAULT_ROOT) -> Series:
    path = root / "series.toml"
    text = _text(path)
    try:
        file = schema.decode(text)
        patches = [_patch(root, groups.completed(table, file.group)) for table in file.patch]
        listed = {*file.other_tests, *(f for p in patches for f in p.modules + p.support + p.tests)}
        series = Series(
            root,
            file.revision,
            [_package(table) for table in file.package],
            patches,
            _files(root, file.other_tests),
            _files(root, file.slow_tests),
            file.bug,
            file.release,
            renamed.read(file.renamed, listed),
        )
        _check_names(series)
        return series
    except (Error, InvalidSpecifier, InvalidVersion) as error:
        raise Error(f"{path}: {error}") from None
