"""Runs upstream's test files on patched code, and what did not pass there on stock code.

The outcome of each file is kept, so the command can be stopped and given again.
"""

import argparse
import collections
import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

from tfpatch import installed, run, series

from . import coverage, runner

Outcomes = dict[str, str]  # By test. "" is the file as a whole.


class Suite:
    """The tests of one package in one checkout."""

    def __init__(self, package: str, checkout: Path, args: argparse.Namespace) -> None:
        self._package, self._checkout, self._args = package, checkout.absolute(), args

    def run(self, stock: bool, wanted: dict[str, list[str]]) -> dict[str, tuple[Outcomes, bool]]:
        """Each file's outcomes, and whether it ran to its end. An empty list is all its tests."""
        env = run.environment(series.load(), stock=stock)
        code = Path(env["PYTHONPATH"].split(os.pathsep)[0]).name  # Named by its content.
        folder = self._args.results.absolute() / code
        folder.mkdir(parents=True, exist_ok=True)
        jobs, done = [], {}
        for path, only in wanted.items():
            source = self._checkout / path
            key = hashlib.sha256(repr((source.read_bytes(), only, self._args.limit)).encode())
            log = folder / f"{source.stem}-{key.hexdigest()[:12]}.log"
            done[path] = log.with_suffix(".done")
            if not done[path].exists():
                job = {"package": self._package, "source": str(source), "log": str(log)}
                jobs.append(job | {"checkout": str(self._checkout), "only": only})
        if jobs:
            form = "stock" if stock else "patched"
            print(f"{self._package}: {len(jobs)} files to run on {form} code", flush=True)
            command = ["unshare", "--map-root-user", "--net", sys.executable, "-m", runner.__name__]
            orders = json.dumps([self._args.limit, self._args.jobs, jobs])
            subprocess.run(command, env=env, input=orders, text=True, check=True)
        return {path: _read(file) for path, file in done.items()}


def _read(file: Path) -> tuple[Outcomes, bool]:
    *rows, (_, status) = map(json.loads, file.read_text().splitlines())
    outcomes: Outcomes = {}
    for test, outcome in rows:
        if outcomes.get(test, runner.PASSED) == runner.PASSED:  # A failure stands.
            outcomes[test] = outcome
    return outcomes, status == "0"


def compare(suite: Suite, files: list[str]) -> collections.Counter[str]:
    patched = suite.run(False, {path: [] for path in files})
    doubtful = {}
    for path, (outcomes, ended) in patched.items():
        others = [test for test, outcome in outcomes.items() if outcome != runner.PASSED]
        if others or not ended:
            # A failure can come from the tests before it, so then the whole file runs.
            only_skips = ended and all(outcomes[test] == runner.SKIPPED for test in others)
            doubtful[path] = others if only_skips else []
    stock = suite.run(True, doubtful)
    counts: collections.Counter[str] = collections.Counter(files=len(files))
    for path, (outcomes, ended) in patched.items():
        before, ended_before = stock.get(path, ({}, True))
        if not ended:
            print(f"Did not finish: {path}{' (it does on stock)' * ended_before}")
            counts["only on stock" if ended_before else "files did not finish"] += 1
        for test, outcome in outcomes.items():
            kind = outcome if outcome in (runner.PASSED, runner.SKIPPED) else "fail on both"
            passes = before.get(test) == runner.PASSED if test else before and "" not in before
            if passes and outcome != runner.PASSED:
                kind = "only on stock"
                print(f"ONLY ON STOCK: {path}::{test}: {' '.join(outcome.split())[-300:]}")
            counts[kind if test or passes else "files do not load"] += 1
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("tensorflow", "keras", "tf-keras"):
        parser.add_argument(f"--{name}", type=Path, metavar="CHECKOUT")
    parser.add_argument("--limit", type=int, default=600, help="CPU seconds for one file")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--results", type=Path, default=Path(".nox/upstream-results"))
    parser.add_argument("parts", nargs="*", help="only the files whose paths hold one of these")
    args = parser.parse_args()
    total: collections.Counter[str] = collections.Counter()
    for install in installed.find(series.load()):
        package = install.plan.package.name
        if checkout := getattr(args, package):
            files = coverage.tests(package, checkout, install.plan.targets)
            files = [path for path in files if any(part in path for part in args.parts or [""])]
            counts = compare(Suite(package, checkout, args), files)
            print(f"{install.plan}: {', '.join(f'{n} {kind}' for kind, n in counts.items())}")
            total += counts
    if not total[runner.PASSED]:
        parser.error("no test has passed; name the checkout of a package that is installed")
    print(f"upstream: {total[runner.PASSED]} passed, {total['only on stock']} failed")
    return 1 if total["only on stock"] else 0


if __name__ == "__main__":
    sys.exit(main())
