"""Fails if one of Keras's own tests passes on stock code only.

The installed Keras wheel has to ship its tests. Arguments are paths under keras/src. Only a test
that does not pass on patched code can be such a test, so only those run on stock too.
This file is also the pytest plugin that gives both runs the same random numbers.
"""

import os
import sys
import types
from importlib import util
from pathlib import Path
from typing import Any

import outcomes

FULL = ["layers", "models", "losses", "optimizers", "trainers"]


def pytest_configure(config: Any) -> None:
    if util.find_spec("torch"):
        __import__("torch")  # After TensorFlow, it crashes.
    import pytest

    def skip_if_backend(backend: str, reason: str) -> Any:
        return pytest.mark.skipif(backend == "tensorflow", reason=reason)

    # Some tests import this from Keras's conftest.py, which the wheel lacks.
    sys.modules["conftest"] = types.ModuleType("conftest")
    sys.modules["conftest"].skip_if_backend = skip_if_backend


def pytest_runtest_setup(item: Any) -> None:
    import pytest

    if item.get_closest_marker("multi_device"):
        pytest.skip("for JAX's devices")
    import keras

    keras.utils.set_random_seed(0)


def main(paths: list[str]) -> int:
    spec = util.find_spec("keras")
    if not spec or not spec.origin:
        sys.exit("Keras is not installed.")
    site = Path(spec.origin).parents[1]

    def run(flags: list[str], files: list[str], only: list[str]) -> dict[str, str]:
        command = [sys.executable, "-m", "tfpatch", "run", *flags, "--", "python", "-m", "pytest"]
        command += ["-c", os.devnull, "--rootdir=.", "--noconftest", "-pno:cacheprovider", "-pharm"]
        command += ["--tb=no", "-rN", "--disable-warnings", "-n=auto", "--maxprocesses=4"]
        return outcomes.run([*command, *files], only=only, cwd=site)

    patched = run([], [f"keras/src/{path}" for path in paths or FULL], [])
    doubtful = [test for test, outcome in patched.items() if outcome != outcomes.PASSED]
    files = sorted({test.partition("::")[0] for test in doubtful})
    stock = run(["--stock"], files, doubtful) if doubtful else {}
    harmed = [test for test, outcome in stock.items() if outcome == outcomes.PASSED]
    for test in harmed:
        print(f"ONLY ON STOCK: {test}: {patched.get(test) or patched[test.partition('::')[0]]}")
    for test, why in outcomes.failures(stock).items():
        print(f"Fails on both: {test}: {' '.join(why.split())[:100]}")
    passed = len(patched) - len(doubtful)
    print(f"{passed} pass on patched code, {len(stock) - len(harmed)} are skipped or fail on both.")
    print(f"harm: {passed} passed, {len(harmed)} failed")
    return 1 if harmed or not passed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
