"""`tfpatch check`: each bug's reproduction, on the installed code and on the patched code."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tfpatch import Error, overlay
from tfpatch.installed import Install

_PROBES = Path(__file__).with_name("probes.py")


def _probe(wanted: Sequence[tuple[Install, Mapping[str, bytes]]]) -> list[list[str]]:
    """Rows of title, expected result and actual result."""
    # Through -c, so that the tool's own folder does not come first on sys.path.
    run = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"
    with overlay.environment(wanted) as env:
        env |= {"CUDA_VISIBLE_DEVICES": "", "KERAS_BACKEND": "tensorflow"}
        done = subprocess.run(
            [sys.executable, "-c", run, str(_PROBES)],
            env=env, capture_output=True, text=True, errors="replace", check=False,
        )  # fmt: skip
    if done.returncode:
        last = done.stderr.strip().rpartition("\n")[2]
        raise Error(f"the reproductions could not run (status {done.returncode}): {last}")
    rows: list[list[str]] = json.loads(done.stdout.splitlines()[-1])
    return rows


def run(installs: Sequence[Install]) -> int:
    """Prints the table. Returns 1 if the installed code is affected."""
    patched = [(install, install.plan.apply(install.stock())) for install in installs]
    names = ", ".join(f"{i.plan.distribution} {i.version}" for i in installs)
    print(f"Reproducing each bug on {names} ...\n", flush=True)
    with ThreadPoolExecutor() as pool:
        before, after = pool.map(_probe, [[], patched])
    rows = [[*row, other[2]] for row, other in zip(before, after, strict=True)]
    table = [["", "expected", "installed", "patched"], *rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    if uncured := [title for title, expected, _, result in rows if result != expected]:
        raise Error(f"the patched code is still wrong on: {'; '.join(uncured)}")
    affected = sum(result != expected for _, expected, result, _ in rows)
    print(f"\nThe installed code is affected by {affected or 'none'} of these {len(rows)}.")
    return 1 if affected else 0
