"""Shows that each patch has a test that fails when that patch alone is left out.

Arguments name patches; by default it takes all that apply to what is installed.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from tfpatch import installed, series

TESTS_FAILED = 1  # pytest's status; one that cannot import or collect a test gives another.


def prove(patch: series.Patch) -> bool:
    """Every test file of the patch has to notice."""
    for test in patch.tests:
        command = [sys.executable, "-m", "tfpatch", "run", "--without", patch.name, "--"]
        command += ["pytest", "-q", "--exitfirst", "--tb=no", "-rf", test]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        failed = [line for line in done.stdout.splitlines() if line.startswith("FAILED")]
        if done.returncode != TESTS_FAILED or not failed:
            print(f"NOT PROVED: {test} without {patch.name}\n{done.stdout}{done.stderr}")
            return False
        print(f"without {patch.name}: {failed[0].rpartition('/')[2]}", flush=True)
    return True


def main(names: list[str]) -> int:
    loaded = series.load()
    applicable = {s.patch.name: s.patch for i in installed.find(loaded) for s in i.plan.steps}
    if absent := set(names) - applicable.keys():
        sys.exit(f"These do not apply to what is installed: {', '.join(sorted(absent))}")
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        results = list(pool.map(prove, [applicable[name] for name in names or applicable]))
    print(f"proofs: {sum(results)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
