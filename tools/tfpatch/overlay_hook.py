"""Becomes `sitecustomize` under `tfpatch run`, and redirects the import of patched modules.

It runs in every Python process of the command, so it needs nothing of tfpatch.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from importlib import machinery, util

_HERE = os.path.dirname(__file__)


class OverlayFinder:
    def __init__(self) -> None:
        with open(os.path.join(_HERE, "tfpatch-overlay.json")) as file:
            self._table = json.load(file)
        self._warned = False

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> machinery.ModuleSpec | None:
        entry = self._table.get(name)
        if entry is None:
            return None
        if os.path.realpath(entry["folder"]) not in map(os.path.realpath, path or ()):
            if not self._warned:
                self._warned = True
                print(
                    f"tfpatch: warning: {sys.executable} imports {name} from another "
                    "environment than tfpatch's; that one runs as it is installed",
                    file=sys.stderr,
                )
            return None
        if entry["file"] is None:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        package = [os.path.join(entry["folder"], name.rpartition(".")[2])]
        search = package if entry["file"].endswith("__init__.py") else None
        return util.spec_from_file_location(name, entry["file"], submodule_search_locations=search)


def _run_hidden_sitecustomize() -> None:
    others = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(_HERE)]
    spec = machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(util.module_from_spec(spec))


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, OverlayFinder())
    _run_hidden_sitecustomize()
