"""`tfpatch check`: each bug's reproduction, on the installed code and on the patched code."""

import json
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tfpatch import Error, series
from tfpatch.installed import Install
from tfpatch.overlays import overlay
from tfpatch.series.schema import Bug

_PROBES = Path(__file__).with_name("probes.py")


def _probe(wanted: overlay.Wanted, bugs: Sequence[Bug]) -> list[str]:
    """The result of each bug's reproduction."""
    # Through -c, so that the tool's own folder does not come first on sys.path.
    run = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    env = overlay.variables(overlay.make(wanted))
    done = subprocess.run(
        [sys.executable, "-c", run, str(_PROBES), *(bug.probe for bug in bugs)],
        env=env | {"CUDA_VISIBLE_DEVICES": "", "KERAS_BACKEND": "tensorflow"},
        capture_output=True, text=True, errors="replace", check=False,
    )  # fmt: skip
    if done.returncode:
        last = done.stderr.strip().rpartition("\n")[2]
        raise Error(f"the reproductions could not run (status {done.returncode}): {last}")
    results: list[str] = json.loads(done.stdout.splitlines()[-1])
    return results


def run(installs: Sequence[Install], bugs: Sequence[Bug] = ()) -> int:
    """Prints the table. Returns 1 if the code that this process would import is affected.

    For a series that lists no bugs, those of the tool's own series are tried.
    """
    cures = {step.patch.name for install in installs for step in install.plan.steps}
    bugs = [bug for bug in bugs or series.load().bugs if cures.intersection(bug.cured_by)]
    current = [(install, overlay.visible(install)) for install in installs]
    patched = [(install, install.plan.apply(install.stock())) for install in installs]
    print(f"Reproducing each bug on {', '.join(map(str, installs))} ...\n", flush=True)
    with ThreadPoolExecutor() as pool:
        before, after = pool.map(_probe, [current, patched], [bugs, bugs])
    rows = [[b.title, b.expected, *pair] for b, *pair in zip(bugs, before, after, strict=True)]
    table = [["", "expected", "installed", "patched"], *rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    if uncured := [title for title, expected, _, result in rows if result != expected]:
        raise Error(f"the patched code is still wrong on: {'; '.join(uncured)}")
    affected = sum(result != expected for _, expected, result, _ in rows)
    print(f"\nThe installed code is affected by {affected or 'none'} of these {len(rows)}.")
    if affected:
        print("Is your own script? Run: tfpatch verify --stock -- python train.py")
    return 1 if affected else 0
