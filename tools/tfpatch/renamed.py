"""The table `renamed` of series.toml: paths of earlier releases, and the modules that serve them.

Those modules exist only in wheels and overlays. Nothing of ours imports them, so they cost nothing.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from tfpatch import Error
from tfpatch.groups import located

_DOC = '"""Written by tfpatch. This module has moved."""\n\nimport importlib\n'
_SAME = """import sys

sys.modules[__name__] = importlib.import_module({!r})
"""
_PARTS = """
_MODULES = {!r}
_RENAMED = {!r}


def __getattr__(name):
    if name == "__all__":
        return [name for name in __dir__() if not name.startswith("_")]
    if name in _RENAMED:
        return getattr(importlib.import_module(_RENAMED[name][0]), _RENAMED[name][1])
    for module in map(importlib.import_module, () if name.startswith("__") else _MODULES):
        if hasattr(module, name):
            return getattr(module, name)
    raise AttributeError(f"module {{__name__!r}} has no attribute {{name!r}}")


def __dir__():
    return sorted(set(_RENAMED).union(*(dir(importlib.import_module(m)) for m in _MODULES)))
"""


class Renamed(NamedTuple):
    """A file that is gone."""

    path: str
    files: list[str]  # Those that took its contents. The first that has a name gives it.
    names: dict[str, tuple[str, str]]  # An old name -> its file and name now.


def module_name(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def read(table: Mapping[str, Mapping[str, str | list[str]]], files: set[str]) -> list[Renamed]:
    """`files` are the series' modules and tests."""
    rows: dict[str, Renamed] = {}
    for folder, entries in table.items():
        for old, new in entries.items():
            path, _, name = located(folder, old).partition(":")
            if path in files or f"{path.removesuffix('.py')}/__init__.py" in files:
                raise Error(f"{path} is under `renamed`, but the series still has that name")
            row = rows.setdefault(path, Renamed(path, [], {}))
            for target in [new] if isinstance(new, str) else new:
                file, _, new_name = located(folder, target).partition(":")
                if file not in files:
                    raise Error(f"{path} is renamed to {file}, which the series does not list")
                if name:
                    row.names[name] = file, new_name or name
                elif new_name:
                    raise Error(f"{target} is a name, so write its key as '{old}:OLD_NAME'")
                else:
                    row.files.append(file)
    return list(rows.values())


def modules(rows: Iterable[Renamed], present: Collection[str]) -> dict[str, bytes]:
    """A module for each old path of which something is among the `present` files."""
    made = {}
    for row in rows:
        parts = [module_name(file) for file in row.files if file in present]
        names = {old: (module_name(f), new) for old, (f, new) in row.names.items() if f in present}
        if len(parts) == 1 and not names:  # The same object, so that `mock.patch` works too.
            made[row.path] = (_DOC + _SAME.format(*parts)).encode()
        elif parts or names:
            made[row.path] = (_DOC + _PARTS.format(parts, names)).encode()
    return made
