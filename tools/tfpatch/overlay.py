"""Runs commands on other versions of the installed files, leaving those as they are."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from tfpatch.installed import Install

_HOOK = Path(__file__).with_name("overlay_hook.py")
_TABLE = "tfpatch-overlay.json"


@contextmanager
def environment(wanted: Sequence[tuple[Install, Mapping[str, bytes]]]) -> Iterator[dict[str, str]]:
    """Environment variables under which Python imports the wanted files.

    An installed module of the series that is not among them cannot be imported.
    """
    with tempfile.TemporaryDirectory(prefix="tfpatch-") as scratch:
        table: dict[str, dict[str, str | None]] = {}
        for install, files in wanted:
            for path in {*install.files, *files}:
                if files.get(path) == install.files.get(path):
                    continue
                copy = None
                if path in files:
                    copy = Path(scratch, "files", path)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    copy.write_bytes(files[path])
                table[path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")] = {
                    "folder": str((install.root / path.removesuffix("/__init__.py")).parent),
                    "file": str(copy) if copy else None,
                }
        Path(scratch, _TABLE).write_text(json.dumps(table))
        shutil.copyfile(_HOOK, Path(scratch, "sitecustomize.py"))

        env = dict(os.environ)
        # An inner run replaces an outer one.
        others = env.get("PYTHONPATH", "").split(os.pathsep)
        others = [entry for entry in others if entry and not Path(entry, _TABLE).exists()]
        env["PYTHONPATH"] = os.pathsep.join([scratch, *others])
        # `python` and `pytest` have to be this environment's, activated or not.
        env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), env.get("PATH", "")])
        yield env
