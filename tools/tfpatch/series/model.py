"""The series as the rest of the tool sees it."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from tfpatch import Error
from tfpatch.series import diff, schema

DROPS = re.compile(r"^Drops: (.+)", re.MULTILINE)
NARROW = re.compile(r"^Indent: 2\s*$", re.MULTILINE)
_INCLUDE = re.compile(r"^# Include: tools/tfpatch/(\w+/\w+\.py)\n", re.MULTILINE)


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
    extras: list[str]
    other_tests_on: SpecifierSet


class Variant(NamedTuple):
    """A patch file, and the releases that it is for."""

    releases: SpecifierSet
    file: str
    header: str
    hunks: list[diff.Hunk]
    padded: tuple[tuple[int, str], ...] = ()  # The lines that end in blanks, with their numbers.

    @property
    def subject(self) -> str:
        return self.header.partition("\n")[0]

    @property
    def labels(self) -> set[str]:
        """Of the hunks that this file, as a hunk variant, replaces or drops."""
        dropped = " ".join(DROPS.findall(self.header)).replace(",", " ").split()
        return {*dropped, *(hunk.label for hunk in self.hunks if hunk.label)}

    @property
    def narrows(self) -> bool:
        """Whether this variant's releases indent by two spaces, and the main file's by four."""
        return bool(NARROW.search(self.header))

    def varied(self, hunk_variants: Iterable["Variant"]) -> "Variant":
        """This file with the hunks of `hunk_variants` in the place of its own."""
        hunks = self.hunks
        for variant in hunk_variants:
            kept = [hunk for hunk in hunks if hunk.label not in variant.labels]
            hunks = [hunk.narrowed() if variant.narrows else hunk for hunk in kept] + variant.hunks
        return self._replace(hunks=hunks)


@dataclass(frozen=True)
class Patch:
    """One fix. `schema` describes the fields."""

    name: str
    package: str
    variants: list[Variant]  # Of the key `diff`: whole patches.
    modules: list[str]
    tests: list[str]
    other_tests: list[str]
    needs: list[str]
    upstream: SpecifierSet | None
    limit: str
    frozen: str
    hunk_variants: list[Variant]  # Of the key `variant`.
    support: list[str]
    group: str
    fork_only: str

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
    slow_tests: list[str]
    bugs: list[schema.Bug]
    releases: list[schema.Release]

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
        own = (test for patch in self.patches for test in patch.tests + patch.other_tests)
        return sorted({*self.other_tests, *own})

    def read(self, path: str) -> bytes:
        """A file as packages get it, with the module of the tool that it includes."""

        def include(line: re.Match[str]) -> str:
            text = read_text(Path(__file__).parents[1] / line[1])
            narrow = path.startswith("tensorflow/")  # TensorFlow indents by two spaces.
            return re.sub(r"^( +)\1", r"\1", text, flags=re.MULTILINE) if narrow else text

        return _INCLUDE.sub(include, read_text(self.root / path)).encode()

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


def read_text(path: Path) -> str:
    """A file of the series, whatever line ends git or an editor gave it."""
    try:
        return diff.text(path, path.read_bytes()).replace("\r", "\n")
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None


def escapes(path: str) -> bool:
    """Whether `path`, joined to a folder, could lie outside it on some platform."""
    dotted = ".." in path and ".." in PurePosixPath(path).parts
    return dotted or path.startswith("/") or "\\" in path or ":" in path
