"""Shows that each test file of each patch fails when that patch is left out.

Arguments name patches; by default it takes all that apply to what is installed. With --fast,
the files that series.toml lists as slow are left out.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import outcomes

from tfpatch import installed, series


def prove(patch: series.Patch, left_out: list[str]) -> bool:
    files = [file for file in patch.tests if file not in left_out] or patch.tests
    tool = [sys.executable, "-m", "tfpatch", "run", "--without", patch.name, "--"]
    result = outcomes.run([*tool, "pytest", *files], until_failure=True)
    for test, why in outcomes.failures(result).items():
        line = f"without {patch.name}: {test.rpartition('/')[2]}: {' '.join(why.split())[:100]}"
        print(line, flush=True)
    unproved = outcomes.unproved(result, files)
    for file in unproved:
        print(f"NOT PROVED: {file} without {patch.name}", flush=True)
    return not unproved


def main(arguments: list[str]) -> int:
    loaded = series.load()
    names = [name for name in arguments if name != "--fast"]
    left_out = loaded.slow_tests if "--fast" in arguments else []
    applicable = {s.patch.name: s.patch for i in installed.find(loaded) for s in i.plan.steps}
    if absent := set(names) - applicable.keys():
        sys.exit(f"These do not apply to what is installed: {', '.join(sorted(absent))}")
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        results = list(pool.map(lambda n: prove(applicable[n], left_out), names or applicable))
    print(f"proofs: {sum(results)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
