"""Reports which patches fit the installed nightlies, and which bugs upstream has fixed there.

A patch whose tests all pass on the stock nightly is needed no longer. Tests that fail
by accident, as on an import, say nothing about the bug, and are reported as broken. Hunks that
fit can still be wrong, so if all do, the quick tests also have to pass on the patched code.
"""

import subprocess
import sys

import outcomes

from tfpatch import Error, installed, series
from tfpatch.overlays import cache


def main() -> None:
    loaded = series.load()
    quick_tests: set[str] = set()
    all_fit = True
    for install in installed.find(loaded):
        steps = install.plan.steps
        tests: set[str] = set()
        for step in steps:
            quick = set(step.patch.tests) - set(loaded.slow_tests)
            tests |= quick or set(step.patch.tests)
            quick_tests |= quick
        # Not through `run --stock`, which refuses files that the series does not fit.
        # Some tests import a patch's modules, which do nothing without its hunks.
        modules = {path: text for step in steps for path, text in step.modules.items()}
        cache.fill(install.root, modules | install.plan.support)
        print(install, flush=True)
        pytest = [sys.executable, "-m", "pytest", *sorted(tests)]
        on_stock = outcomes.run(pytest, until_failure=True)
        for path in modules.keys() - install.plan.support.keys():
            (install.root / path).unlink()
        failing = {test.partition("::")[0] for test in outcomes.failures(on_stock)}
        proving = tests.difference(outcomes.unproved(on_stock, sorted(tests)))
        files = install.files
        for step in steps:
            try:
                files = files | step.apply(files, str(install))
                fit = "fits"
            except Error as error:
                fit = f"DOES NOT FIT ({str(error).rpartition(': ')[2]})"
                all_fit = False
            if proving.intersection(step.patch.tests):
                bug = "bug still there"
            else:
                bug = "TESTS BROKEN" if failing.intersection(step.patch.tests) else "FIXED UPSTREAM"
            print(f"  {step.patch.name:36} {bug:16} {fit}")
        for name, why in install.plan.skipped.items():
            print(f"  {name:36} {why}")
    if not all_fit:
        sys.exit("The patched code is untested, since a patch does not fit.")
    patched = [sys.executable, "-m", "tfpatch", "run", "--", "pytest", "-q", *sorted(quick_tests)]
    sys.exit(subprocess.call(patched))


if __name__ == "__main__":
    main()
