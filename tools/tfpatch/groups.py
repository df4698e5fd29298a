"""Fills in what an entry of series.toml leaves to its group."""

import posixpath
from collections.abc import Mapping

from msgspec.structs import replace

from tfpatch import Error, schema


def located(folder: str, path: str) -> str:
    """`path` from the top of the series. In a folder, a leading slash says that it is already."""
    if not folder:
        return path
    return path[1:] if path.startswith("/") else posixpath.normpath(f"{folder}/{path}")


def _package_and_group(
    entry: schema.Patch, groups: Mapping[str, Mapping[str, schema.Group]]
) -> tuple[str, schema.Group]:
    if not entry.group:
        return entry.package, schema.Group()
    package, _, name = entry.group.partition(".")
    if name not in groups.get(package, {}):
        known = ", ".join(f"{p}.{name}" for p in groups for name in groups[p]) or "none"
        raise Error(f"patch {entry.name} is in the unknown group {entry.group!r}; known: {known}")
    if entry.package not in ("", package):
        raise Error(f"patch {entry.name} is for {entry.package}, but its group is for {package}")
    return package, groups[package][name]


def completed(
    entry: schema.Patch, groups: Mapping[str, Mapping[str, schema.Group]]
) -> schema.Patch:
    """The entry as it would be written without a group, with `diff` as a table."""
    package, group = _package_and_group(entry, groups)
    folder = entry.folder or group.folder

    def paths(own: list[str], shared: list[str]) -> list[str]:
        both = [located(group.folder, p) for p in shared] + [located(folder, p) for p in own]
        return list(dict.fromkeys(both))

    diffs = entry.diff
    if isinstance(diffs, dict) and entry.releases is not None:
        raise Error(f"patch {entry.name} has both `releases` and ranges in `diff`; keep one")
    # A group's `limit` explains the group's range, and no other.
    ranged = group if entry.releases is None and isinstance(diffs, str) else schema.Group()
    if isinstance(diffs, str):
        file = diffs or f"{entry.name.removeprefix(f'{package}_')}.patch"
        diffs = {entry.releases or ranged.releases or "": file}
    return replace(
        entry,
        package=package,
        diff={releases: located(folder, file) for releases, file in diffs.items()},
        variant={releases: located(folder, file) for releases, file in entry.variant.items()},
        tests=paths(entry.tests, []),
        modules=paths(entry.modules, group.modules),
        support=paths(entry.support, group.support),
        needs=[name for name in dict.fromkeys(group.needs + entry.needs) if name != entry.name],
        limit=entry.limit or ranged.limit,
        frozen=entry.frozen or group.frozen,
        fork_only=entry.fork_only or group.fork_only,
    )
