"""Reads series.toml and the patch files that it names."""

import os
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from tfpatch import Error
from tfpatch.series import diff, model, schema
from tfpatch.series.model import Move, Package, Patch, Series, Variant
from tfpatch.series.schema import located

# An installed tool carries the series as package data; a clone has it at the top.
PACKAGED = Path(__file__).parents[1] / "data"
_DEFAULT_ROOT = PACKAGED if PACKAGED.is_dir() else Path(__file__).parents[3]


def _inside(path: str) -> str:
    if model.escapes(path):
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
    text = model.read_text(root / _inside(file))
    try:
        only_header = "\n@@" not in text and (model.DROPS.search(text) or model.NARROW.search(text))
        header, hunks = (text.strip(), []) if only_header else diff.parse(text)
        for hunk in hunks:
            _inside(hunk.path)
    except Error as error:
        raise Error(f"the patch {file} is malformed: {error}") from None
    lines = enumerate(text.split("\n"), 1)
    padded = tuple((n, line) for n, line in lines if line.endswith((" ", "\t")) and line[1:])
    return Variant(SpecifierSet(releases), file, header, hunks, padded)


def _group(entry: schema.Patch, file: schema.File) -> tuple[str, schema.Group]:
    """The entry's package, and its defaults."""
    if not entry.group and not entry.package:
        raise Error(f"patch {entry.name} needs a `package` or a `group`")
    if not entry.group:
        return entry.package, schema.Group()
    package, _, name = entry.group.partition(".")
    if name not in file.group.get(package, {}):
        known = ", ".join(f"{p}.{name}" for p in file.group for name in file.group[p]) or "none"
        raise Error(f"patch {entry.name} is in the unknown group {entry.group!r}; known: {known}")
    if entry.package not in ("", package):
        raise Error(f"patch {entry.name} is for {entry.package}, but its group is for {package}")
    return package, file.group[package][name]


def _patch(root: Path, entry: schema.Patch, package: str, group: schema.Group) -> Patch:
    folder, diffs = entry.folder or group.folder, entry.diff

    def paths(own: list[str], shared: list[str]) -> list[str]:
        both = [located(group.folder, p) for p in shared] + [located(folder, p) for p in own]
        return _files(root, list(dict.fromkeys(both)))

    if isinstance(diffs, dict) and entry.releases is not None:
        raise Error(f"patch {entry.name} has both `releases` and ranges in `diff`; keep one")
    # A group's `limit` explains the group's range, and no other.
    ranged = group if entry.releases is None and isinstance(diffs, str) else schema.Group()
    if isinstance(diffs, str):
        file = diffs or f"{entry.name.removeprefix(f'{package}_')}.patch"
        diffs = {entry.releases or ranged.releases or "": file}
    if not diffs or not entry.tests:
        raise Error(f"patch {entry.name} needs a diff and a test")
    modules, support = paths(entry.modules, group.modules), paths(entry.support, group.support)
    tests = paths(entry.tests, [])
    return Patch(
        name=entry.name,
        package=package,
        variants=[_variant(root, r, located(folder, file)) for r, file in diffs.items()],
        modules=_inits(root, modules + tests) + modules,
        tests=tests,
        other_tests=paths(entry.other_tests, group.other_tests),
        needs=[name for name in dict.fromkeys(group.needs + entry.needs) if name != entry.name],
        upstream=SpecifierSet(entry.upstream) if entry.upstream else None,
        limit=entry.limit or ranged.limit,
        frozen=entry.frozen or group.frozen,
        hunk_variants=[_variant(root, r, located(folder, f)) for r, f in entry.variant.items()],
        support=_inits(root, support) + support,
        group=entry.group.partition(".")[2],
        fork_only=entry.fork_only or group.fork_only,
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
    series.require([name for bug in series.bugs for name in bug.cured_by])


def load(folder: str | os.PathLike[str] | None = None) -> Series:
    """The series in `folder`, by default the tool's own."""
    root = Path(folder or _DEFAULT_ROOT)
    path = root / "series.toml"
    text = model.read_text(path)
    try:
        file = schema.decode(text)
        patches = [_patch(root, entry, *_group(entry, file)) for entry in file.patch]
        series = Series(
            root,
            file.revision,
            [_package(table) for table in file.package],
            patches,
            _files(root, file.other_tests),
            _files(root, file.slow_tests),
            file.bug,
            file.release,
        )
        _check_names(series)
        return series
    except (Error, InvalidSpecifier, InvalidVersion) as error:
        raise Error(f"{path}: {error}") from None
