"""Reads series.toml and the patch files that it names."""

import sys
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from tfpatch import Error, diff

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# An installed tool carries the series as package data; a clone has it at the top.
PACKAGED = Path(__file__).parent / "data"
DEFAULT_ROOT = PACKAGED if PACKAGED.is_dir() else Path(__file__).parents[2]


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


class Variant(NamedTuple):
    releases: SpecifierSet
    file: str
    header: str
    hunks: list[diff.Hunk]


@dataclass(frozen=True)
class Patch:
    """One fix. docs/contributing.md describes the fields."""

    name: str
    package: str
    variants: list[Variant]
    modules: list[str]
    tests: list[str]
    needs: list[str]
    upstream: SpecifierSet | None
    limit: str
    frozen: str


@dataclass(frozen=True)
class Series:
    root: Path
    revision: int
    packages: list[Package]
    patches: list[Patch]
    other_tests: list[str]

    @property
    def distributions(self) -> list[str]:
        return list(dict.fromkeys(d for p in self.packages for d in p.distributions))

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


def _text(path: Path) -> str:
    """A file of the series, whatever line ends git or an editor gave it."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Error(f"{path} is not UTF-8 text") from None
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None


def _fields(table: Any, what: str, **spec: Any) -> dict[str, Any]:
    """Checks a table against `spec`: types for required keys, defaults for others."""
    if not isinstance(table, dict):
        raise Error(f"{what} must be a table")
    what = f"{what} {table.get('name', '')}".strip()
    if unknown := table.keys() - spec.keys():
        raise Error(f"{what} has the unknown key {min(unknown)!r}")
    for key, rule in spec.items():
        required = isinstance(rule, type | tuple)
        if key not in table:
            if required:
                raise Error(f"{what} lacks the key {key!r}")
        elif not isinstance(table[key], rule if required else type(rule)):
            raise Error(f"{what} has a value of the wrong type for {key!r}")
    return spec | table


def _inside(path: Any) -> str:
    if not isinstance(path, str) or escapes(path):
        raise Error(f"{path!r} is not a relative path with forward slashes")
    return path


def escapes(path: str) -> bool:
    """Whether `path`, joined to a folder, could lie outside it on some platform."""
    dotted = ".." in path and ".." in PurePosixPath(path).parts
    return dotted or path.startswith("/") or "\\" in path or ":" in path


def _files(root: Path, paths: list[Any]) -> list[str]:
    for path in paths:
        if not (root / _inside(path)).is_file():
            raise Error(f"the file {path} does not exist")
    return paths


def _package(table: Any) -> Package:
    f = _fields(table, "package", name=str, distributions=list, oldest=str, newest=str, moved=[])
    rows = [_fields(row, "moved", releases="", path=str, to=str) for row in f["moved"]]
    moves = [Move(SpecifierSet(r["releases"]), r["path"], _inside(r["to"])) for r in rows]
    distributions = [str(name) for name in f["distributions"]]
    return Package(f["name"], distributions, Version(f["oldest"]), Version(f["newest"]), moves)


def _variant(root: Path, releases: str, file: Any) -> Variant:
    text = _text(root / _inside(file))
    try:
        header, hunks = diff.parse(text)
        for hunk in hunks:
            _inside(hunk.path)
    except Error as error:
        raise Error(f"the patch {file} is malformed: {error}") from None
    return Variant(SpecifierSet(releases), file, header, hunks)


def _patch(root: Path, table: Any) -> Patch:
    f = _fields(
        table, "patch", name=str, package=str, diff=(str, dict), tests=list,
        modules=[], needs=[], upstream="", limit="", frozen="",
    )  # fmt: skip
    files = f["diff"] if isinstance(f["diff"], dict) else {"": f["diff"]}
    if not files or not f["tests"]:
        raise Error(f"patch {f['name']} needs a diff and a test")
    return Patch(
        name=f["name"],
        package=f["package"],
        variants=[_variant(root, releases, file) for releases, file in files.items()],
        modules=_files(root, f["modules"]),
        tests=_files(root, f["tests"]),
        needs=f["needs"],
        upstream=SpecifierSet(f["upstream"]) if f["upstream"] else None,
        limit=f["limit"],
        frozen=f["frozen"],
    )


def load(root: Path = DEFAULT_ROOT) -> Series:
    path = root / "series.toml"
    text = _text(path)
    try:
        f = _fields(
            tomllib.loads(text), "the file", revision=int, package=list, patch=list, other_tests=[]
        )
        packages = [_package(table) for table in f["package"]]
        patches = [_patch(root, table) for table in f["patch"]]
        seen: list[str] = []
        for patch in patches:
            if patch.name in seen:
                raise Error(f"two patches are named {patch.name}")
            if patch.package not in [package.name for package in packages]:
                raise Error(f"patch {patch.name} is for the unknown package {patch.package!r}")
            if later := [name for name in patch.needs if name not in seen]:
                raise Error(f"patch {patch.name} needs {later[0]!r}, which is not before it")
            seen.append(patch.name)
        return Series(root, f["revision"], packages, patches, _files(root, f["other_tests"]))
    except (Error, tomllib.TOMLDecodeError, InvalidSpecifier, InvalidVersion) as error:
        raise Error(f"{path}: {error}") from None
