"""Shows that each test file of each patch fails when that patch is left out.

Arguments name patches; by default it takes all that apply to what is installed.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import outcomes

from tfpatch import installed, series


def prove(patch: series.Patch) -> bool:
    tool = [sys.executable, "-m", "tfpatch", "run", "--without", patch.name, "--"]
    result = outcomes.run([*tool, "pytest", *patch.tests], until_failure=True)
    for test, why in outcomes.failures(result).items():
        line = f"without {patch.name}: {test.rpartition('/')[2]}: {' '.join(why.split())[:100]}"
        print(line, flush=True)
    unproved = outcomes.unproved(result, patch.tests)
    for file in unproved:
        print(f"NOT PROVED: {file} without {patch.name}", flush=True)
    return not unproved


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
