"""Reports which patches fit the installed nightlies, and which bugs upstream has fixed there.

A patch whose tests all pass on the stock nightly is needed no longer.
"""

import sys

import outcomes

from tfpatch import Error, installed, series


def main() -> None:
    loaded = series.load()
    for install in installed.find(loaded):
        steps = install.plan.steps
        tests = {test for step in steps for test in step.patch.tests} - set(loaded.slow_tests)
        # Not through `run --stock`, which refuses files that the series does not fit.
        for path, data in install.plan.support.items():
            (install.root / path).write_bytes(data)
        print(install, flush=True)
        pytest = [sys.executable, "-m", "pytest", *sorted(tests)]
        failed = outcomes.failures(outcomes.run(pytest, until_failure=True))
        failing = {test.partition("::")[0] for test in failed}
        files = install.files
        for step in steps:
            try:
                files = files | step.apply(files, str(install))
                fit = "fits"
            except Error as error:
                fit = f"DOES NOT FIT ({str(error).rpartition(': ')[2]})"
            bug = "still there" if failing.intersection(step.patch.tests) else "FIXED UPSTREAM"
            print(f"  {step.patch.name:36} bug {bug:15} {fit}")


if __name__ == "__main__":
    main()
