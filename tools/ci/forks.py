"""Runs pytest on many choices of patches, importing TensorFlow once for each form of it.

As a script, this file is the process that imports it and then forks for each job.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import machinery
from pathlib import Path
from typing import Any, NamedTuple

import outcomes

from tfpatch.overlays import cache, overlay, overlay_hook


class Job(NamedTuple):
    title: str
    wanted: overlay.Wanted
    files: list[str]
    must_fail: bool  # Each file, and not by accident. Otherwise each has to pass.
    quick: bool = False  # Leaves out the tests that are marked as slow.
    site: str = ""  # A folder with another Keras.


def _faults(job: Job, result: dict[str, str]) -> list[str]:
    failed = [f"{t}: {' '.join(why.split())[:200]}" for t, why in outcomes.failures(result).items()]
    if job.must_fail:
        unproved = outcomes.unproved(result, job.files)
        return [f"{file} does not fail for the bug" for file in unproved] + failed * bool(unproved)
    passed = {test.partition("::")[0] for test, why in result.items() if why == outcomes.PASSED}
    idle = [file for file in job.files if file not in passed]
    if job.quick and passed:  # Some files have only slow tests.
        return failed
    return failed or [f"no test of {file} ran" for file in idle]


def _run_batch(jobs: Sequence[Job]) -> list[bool]:
    verdicts = []
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(index)) for index in range(len(jobs))]
        for job, folder in zip(jobs, folders, strict=True):
            cache.fill(folder, overlay.contents(job.wanted, "--only"))
            (folder / "job").write_text(json.dumps([job.must_fail, []]))
            arguments = [*job.files, *["-m", "not slow"] * job.quick]
            (folder / "arguments").write_text(json.dumps([job.site, arguments]))
        done = subprocess.run(
            [sys.executable, __file__, *folders], env=overlay.variables(folders[0]),
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False,
        )  # fmt: skip
        for job, folder in zip(jobs, folders, strict=True):
            if (folder / "result").exists():
                faults = _faults(job, json.loads((folder / "result").read_text()))
            else:
                faults = [f"pytest did not finish:\n{done.stdout[-3000:]}"]
            lines = [f"{'NOT PROVED' if faults else 'ok'}: {job.title}", *faults]
            print("\n  ".join(lines), flush=True)
            verdicts.append(not faults)
    return verdicts


def run(jobs: Sequence[Job]) -> None:
    """Prints each verdict, and exits with 1 unless all hold."""
    batches: dict[object, list[Job]] = {}
    for job in jobs:
        own = [files for install, files in job.wanted if install.plan.top == "tensorflow"]
        batches.setdefault(frozenset(i for files in own for i in files.items()), []).append(job)
    longest_first = sorted(batches.values(), key=len, reverse=True)
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        results = [ok for oks in pool.map(_run_batch, longest_first) for ok in oks]
    print(f"proofs: {sum(results)} passed, {results.count(False)} failed")
    sys.exit(0 if results and all(results) else 1)


class _NoKerasYet:
    """TensorFlow looks for Keras, and imports it if it can. Each job needs its own."""

    def find_spec(self, name: str, *_: object) -> machinery.ModuleSpec | None:
        spec: Any = machinery.PathFinder.find_spec(name) if name in ("keras", "tf_keras") else None
        if spec:
            spec.loader = self
        return spec or None

    def exec_module(self, module: object) -> None:
        raise ImportError("Keras is imported after the fork")

    create_module = exec_module


def _serve(folders: Sequence[str]) -> None:
    import pytest

    sys.meta_path.insert(0, blocker := _NoKerasYet())
    __import__("tensorflow")
    sys.meta_path.remove(blocker)
    for folder in folders:
        if child := os.fork():
            os.waitpid(child, 0)
            continue
        site, arguments = json.loads(Path(folder, "arguments").read_text())
        if site:
            sys.path.insert(0, site)
            os.environ["PYTHONPATH"] = site + os.pathsep + os.environ["PYTHONPATH"]
        overlay_hook.enter(folder)
        options = ["-q", "-pno:cacheprovider", "--tb=line", "--continue-on-collection-errors"]
        pytest.main([*options, *arguments], plugins=[outcomes.Recorder(Path(folder))])
        sys.stdout.flush()
        os._exit(0)


if __name__ == "__main__":
    _serve(sys.argv[1:])
