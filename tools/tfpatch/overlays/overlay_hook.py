"""Redirects the import of patched modules. In an overlay this file is `sitecustomize`.

It runs in every Python process under the overlay, so it needs nothing of tfpatch.
"""

from __future__ import annotations

import json
import os
import sys
import zlib
from collections.abc import Sequence
from importlib import machinery, util

TABLE = "tfpatch-overlay.json"
COPY = "tfpatch-copy.txt"  # Names a copy of the overlay, for users who cannot reach this one.

_HERE = os.path.dirname(__file__)


class OverlayFinder:
    def __init__(self, folder: str = _HERE) -> None:
        with open(os.path.join(folder, TABLE)) as file:
            table = json.load(file)
        self.folder = folder
        self.modules, self.roots = table["modules"], table["roots"]
        self.choice, self._checkout = table["choice"], table["checkout"]
        self._warned = False

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> machinery.ModuleSpec | None:
        if name in self.modules:
            return self._overlaid(name, path)
        if self._checkout and name.partition(".")[0] in self.roots:
            return self._beside_checkout(name, path or [])
        return None

    def _overlaid(self, name: str, path: Sequence[str] | None) -> machinery.ModuleSpec | None:
        entry, parts = self.modules[name], name.split(".")
        root = self.roots[parts[0]]
        parent = os.path.realpath(os.path.join(root, *parts[:-1]))
        if path is not None and parent not in map(os.path.realpath, path):
            if not self._warned:
                self._warned = True
                print(
                    f"tfpatch: warning: {sys.executable} imports {name} from another "
                    "environment than tfpatch's; that one runs as it is installed",
                    file=sys.stderr,
                )
            return None
        if entry["hidden"]:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        if entry["replaces"] is not None:
            with open(os.path.join(root, entry["path"]), "rb") as installed:
                if zlib.crc32(installed.read()) != entry["replaces"]:
                    raise ImportError(
                        f"{parts[0]} was reinstalled after tfpatch patched it; start the process "
                        "that called tfpatch.activate(), or `tfpatch run`, again"
                    )
        file = os.path.join(self.folder, "files", entry["path"])
        search = [os.path.join(root, *parts)] if file.endswith("__init__.py") else None
        return util.spec_from_file_location(name, file, submodule_search_locations=search)

    def _beside_checkout(self, name: str, path: Sequence[str]) -> machinery.ModuleSpec | None:
        """Finds code where it is installed; tests, and what only they use, in the checkout."""
        if name in self.roots:
            # Ahead of pytest's finder, which would take the tests that some wheels ship.
            sys.meta_path.sort(key=lambda finder: finder is not self)
            return machinery.PathFinder.find_spec(name, [self.roots[name]])
        source = [os.path.join(self._checkout, *name.split(".")[:-1])]
        first, second = (source, path) if name.endswith("_test") else (path, source)
        find = machinery.PathFinder.find_spec
        return find(name, list(first)) or find(name, list(second))


def finders() -> list[OverlayFinder]:
    """Those of this process. By name: as `sitecustomize`, this file is another module."""
    return [f for f in sys.meta_path if type(f).__name__ == "OverlayFinder"]  # type: ignore[misc]


def with_copy(folder: str) -> list[str]:
    try:
        with open(os.path.join(folder, COPY), "rb") as file:
            return [folder, os.fsdecode(file.read())]
    except FileNotFoundError:
        return [folder]


def python_path(folder: str) -> str:
    """PYTHONPATH with the overlay in `folder` first, and no other."""
    before = os.environ.get("PYTHONPATH")
    others = _no_overlays(before.split(os.pathsep) if before else [])
    return os.pathsep.join(with_copy(folder) + others)


def enter(folder: str) -> None:
    """Puts this process, and those that it starts, on the overlay in `folder`."""
    replaced: list[object] = [*finders()]
    sys.meta_path[:] = [OverlayFinder(folder), *(f for f in sys.meta_path if f not in replaced)]
    os.environ["PYTHONPATH"] = python_path(folder)


def _no_overlays(entries: list[str]) -> list[str]:
    return [entry for entry in entries if not os.path.exists(os.path.join(entry, TABLE))]


def _become_hidden_sitecustomize() -> None:
    """Imports the one that this file hides. One ahead of it on the path has run already."""
    later = sys.path[sys.path.index(_HERE) :] if _HERE in sys.path else sys.path
    spec = machinery.PathFinder.find_spec("sitecustomize", _no_overlays(later))
    if spec and spec.loader:
        module = sys.modules["sitecustomize"] = util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    try:
        sys.meta_path.insert(0, OverlayFinder())
    except (OSError, ValueError, KeyError) as error:  # Python would go on, with stock code.
        print(f"tfpatch: error: {_HERE} is damaged ({error}); start again", file=sys.stderr)
        os._exit(2)
    _become_hidden_sitecustomize()
