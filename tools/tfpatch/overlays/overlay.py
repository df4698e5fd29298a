"""Makes Python import other versions of the installed files, leaving those as they are.

An overlay is a folder in the user's cache, named by its content and never deleted, since a
worker can outlive the command that started it.
"""

import hashlib
import json
import os
import sys
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from tfpatch.installed import Install
from tfpatch.overlays import cache, overlay_hook
from tfpatch.overlays.overlay_hook import TABLE
from tfpatch.series.plan import Files

# For each install, the files to import. Those of `Install.files` that are left out are hidden.
Wanted = Sequence[tuple[Install, Mapping[str, bytes]]]


def contents(wanted: Wanted, choice: str = "", checkout: Path | None = None) -> Files:
    """The files of an overlay. The arguments are those of `make`."""
    contents, modules = {}, {}
    for install, files in wanted:
        for path in {*install.files, *files}:
            installed = install.files.get(path)
            if files.get(path) == installed:
                continue
            if path in files:
                contents[f"files/{path}"] = files[path]
            modules[path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")] = {
                "path": path,
                "hidden": path not in files,
                "replaces": None if installed is None else zlib.crc32(installed),
            }
    table = {
        "modules": modules,
        "roots": {install.plan.top: str(install.root.absolute()) for install, _ in wanted},
        "choice": choice,
        "checkout": checkout and str(checkout.absolute()),
    }
    contents[TABLE] = json.dumps(table, sort_keys=True).encode()
    contents["sitecustomize.py"] = Path(overlay_hook.__file__).read_bytes()
    # A file in that folder's place: Python would pass over a hook whose bytecode is damaged.
    contents["__pycache__"] = b""
    return contents


def make(wanted: Wanted, choice: str = "", checkout: Path | None = None) -> Path:
    """The folder of an overlay.

    Args:
        wanted: The files to import.
        choice: The flag of `tfpatch run` that chose them, if they are not the whole series.
        checkout: Sources that must not hide the installed packages, but whose tests are importable.
    """
    files = contents(wanted, choice, checkout)
    digest = hashlib.sha256()
    for name, data in sorted(files.items()):
        digest.update(f"{name} {len(data)} ".encode() + data)
    return cache.store(digest.hexdigest()[:20], files)


def variables(folder: Path) -> dict[str, str]:
    """The environment of a command that is to run on the overlay in `folder`."""
    # `python` and `pytest` have to be this environment's, activated or not.
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
    return dict(os.environ, PYTHONPATH=overlay_hook.python_path(str(folder)), PATH=path)


def _serving(install: Install) -> overlay_hook.OverlayFinder | None:
    """The finder that serves `install` in this process, if there is one."""
    for finder in overlay_hook.finders():
        root = getattr(finder, "roots", {}).get(install.plan.top)
        if root and os.path.realpath(root) == os.path.realpath(install.root):
            return finder
    return None


def choice(installs: Sequence[Install]) -> str:
    """The flag by which `tfpatch run` chose this process's code, if it did."""
    return next((finder.choice for finder in map(_serving, installs) if finder), "")


def visible(install: Install) -> Files:
    """`install.files` as this process would import them."""
    files, finder = dict(install.files), _serving(install)
    if finder is None:
        return files
    for entry in finder.modules.values():
        if entry["hidden"]:
            files.pop(entry["path"], None)
        elif entry["path"].startswith(f"{install.plan.top}/"):
            files[entry["path"]] = Path(finder.folder, "files", entry["path"]).read_bytes()
    return files
