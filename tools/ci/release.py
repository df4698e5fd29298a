"""Tests the patched wheels in a throwaway environment, whose Python may be too old for the tool.

The in-tree tests have to pass there, and each patch's have to fail on the stock code.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import outcomes

from tfpatch import installed, series
from tfpatch.overlays import cache


@contextmanager
def stock_code(installs: Sequence[installed.Install]) -> Iterator[None]:
    """In place, since 2.0 and 2.1 import under other names than an overlay would serve."""
    try:
        for install in installs:
            cache.fill(install.root, install.stock())
        yield
    finally:
        for install in installs:
            cache.fill(install.root, install.files)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the environment's interpreter")
    parser.add_argument("--fast", action="store_true", help="leave the slow tests out")
    parser.add_argument("--row", type=Path, help="where to write the counts, as table cells")
    parser.add_argument("--only", action="append", help="take only tests whose paths start so")
    args, for_pytest = parser.parse_known_args()
    loaded = series.load()
    code = "import sysconfig; print(sysconfig.get_path('purelib'))"
    site = subprocess.check_output([args.python, "-c", code], text=True).strip()
    sys.path[:] = [site, *(entry for entry in sys.path if not entry.endswith("site-packages"))]
    installs = installed.survey(loaded)[0]
    if not installs or any(i.plan.missing_from(i.files) for i in installs):
        sys.exit(f"The wheels in {site} lack patches.")

    files = installed.tests(loaded, installs)
    files = [file for file in files if file.startswith(tuple(args.only or [""]))]
    quick = [file for file in files if file not in loaded.slow_tests]

    env = dict(os.environ, TFPATCH_FILES_CHOSEN="1", PYTHONPATH=str(loaded.root / "tools"))
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # Each worker imports TensorFlow anew.
    pytest = [args.python, "-m", "pytest"]
    selection = ["-m", "not slow", *quick] if args.fast else files
    patched = outcomes.run([*pytest, *selection, *for_pytest], env)
    own = {test for i in installs for step in i.plan.steps for test in step.patch.tests}
    proofs = [file for file in quick if file in own]
    with stock_code(installs):
        on_stock = outcomes.run([*pytest, "-m", "not slow", *proofs], env, until_failure=True)
    unproved = outcomes.unproved(on_stock, proofs)
    for file in unproved:
        print(f"NOT PROVED: {file} does not fail on stock code")

    results = list(patched.values())
    failed = len(outcomes.failures(patched))
    counts = [results.count(outcomes.PASSED), results.count(outcomes.SKIPPED), failed]
    if args.row and not for_pytest:
        releases = ", ".join(str(install.plan) for install in installs)
        patches = sum(len(install.plan.steps) for install in installs)
        proved = f"{len(proofs) - len(unproved)} of {len(proofs)}"
        cells = [releases, patches, "fast" if args.fast else "all", *counts, proved]
        args.row.write_text(" | ".join(map(str, cells)))
    return 1 if failed or unproved else 0


if __name__ == "__main__":
    sys.exit(main())
