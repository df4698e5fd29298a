"""Runs a notebook's cells in this process, with IPython for their magics."""

import json
import linecache
import os
import re
import sys
from importlib import util
from pathlib import Path
from typing import Any

from tfpatch import Error

_ONLY_REPORTS = re.compile(r"\A(\s*)%%(time|capture)\b.*")  # They would hide the cell's lines.


def _register(name: str, source: str) -> None:
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)


def cells(path: str) -> dict[str, str]:
    """The code, under names that tracebacks, AutoGraph and the report can look up."""
    try:
        found = json.loads(Path(path).read_bytes())["cells"]
        sources = ["".join(cell["source"]) for cell in found if cell["cell_type"] == "code"]
    except (ValueError, KeyError, TypeError) as error:
        raise Error(f"{path} is not a notebook of format 4 ({error!r})") from None
    named = {f"{path}[cell {number}]": source for number, source in enumerate(sources, 1)}
    for name, source in named.items():
        _register(name, source)
    return named


def command(path: str, *arguments: str) -> list[str]:
    if arguments:
        raise Error(f"a notebook takes no arguments; put {arguments[0]} before {path}")
    if not util.find_spec("IPython"):
        raise Error("a notebook needs IPython; run: pip install ipython")
    cells(path := os.path.abspath(path))
    return [sys.executable, "-m", __name__, path]


def _run(path: str) -> None:
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    os.chdir(os.path.dirname(path))  # As Jupyter does.
    sys.path[0], sys.argv = "", [path]
    os.environ["MPLBACKEND"] = "agg"
    config = Config({"HistoryManager": {"enabled": False}})
    shell: Any = InteractiveShell.instance(config=config)
    shell.register_magic_function(lambda _: None, "line", "matplotlib")
    for name, source in cells(path).items():
        source = _ONLY_REPORTS.sub(r"\1", source)
        blank = source[: len(source) - len(source.lstrip())].count("\n")  # IPython drops them.
        python = "\n" * blank + shell.transform_cell(source)
        _register(name, python)
        with shell.builtin_trap:
            exec(compile(python, name, "exec"), shell.user_ns)


if __name__ == "__main__":
    _run(sys.argv[1])
