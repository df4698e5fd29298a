"""Runs pytest and returns each test's outcome. This file is also the plugin that records them.

As a plugin it runs on the oldest Python of any release, and without tfpatch.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

PASSED, SKIPPED = "passed", "skipped"  # Any other outcome is the reason of a failure.

# These show a broken arrangement, not the bug that a test is about.
_ACCIDENT = re.compile(r"collection:|(Name|Import|ModuleNotFound|Syntax)Error\b")


def run(
    command: Sequence[str | Path],
    env: Mapping[str, str] = os.environ,
    until_failure: bool = False,
    only: Sequence[str] = (),
    cwd: Path | None = None,
) -> dict[str, str]:
    """Runs `command`, which ends in pytest and its arguments.

    Args:
        command: The command.
        env: Its environment.
        until_failure: Whether to leave each file at its first failure, and print nothing.
        only: If given, the tests to run among those collected; a file stands for all its tests.
        cwd: Where to run it.
    """
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "job").write_text(json.dumps([until_failure, list(only)]))
        path = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(Path(__file__).parent)]))
        done = subprocess.run(
            [*command, "-q", "-poutcomes", "--continue-on-collection-errors"],
            env=dict(env, PYTHONPATH=path, TFPATCH_OUTCOMES=scratch),
            cwd=cwd, capture_output=until_failure, check=False,
        )  # fmt: skip
        if done.returncode not in (0, 1):
            sys.exit(f"pytest ended with status {done.returncode}\n{done.stdout!r} {done.stderr!r}")
        result: dict[str, str] = json.loads(Path(scratch, "result").read_text())
        return result


def failures(outcomes: Mapping[str, str]) -> dict[str, str]:
    return {test: why for test, why in outcomes.items() if why not in (PASSED, SKIPPED)}


def unproved(outcomes: Mapping[str, str], files: Sequence[str]) -> list[str]:
    """Those of `files` in which no test failed, or one failed by accident."""
    failed = {test.partition("::")[0]: why for test, why in failures(outcomes).items()}
    return [file for file in files if file not in failed or _ACCIDENT.match(failed[file])]


class Recorder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._until_failure, self._only = json.loads((folder / "job").read_text())
        self._outcomes: dict[str, str] = {}

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        only = set(self._only)
        if only:
            items[:] = [i for i in items if {i.nodeid, i.nodeid.partition("::")[0]} & only]

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            why = f"collection: {str(report.longrepr).splitlines()[-1]}"
            self._outcomes[report.nodeid] = why if report.failed else SKIPPED

    def pytest_runtest_setup(self, item: Any) -> None:
        file = item.nodeid.partition("::")[0]
        if self._until_failure and any(t.startswith(file) for t in failures(self._outcomes)):
            sys.modules["pytest"].skip("the file has failed already")

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            self._outcomes[report.nodeid] = str(crash.message if crash else report.longrepr)
        elif report.skipped or report.when == "call":
            self._outcomes.setdefault(report.nodeid, PASSED if report.passed else SKIPPED)

    def pytest_sessionfinish(self, session: Any) -> None:
        if not hasattr(session.config, "workerinput"):  # xdist's workers report to their parent.
            (self._folder / "result").write_text(json.dumps(self._outcomes))


def pytest_configure(config: Any) -> None:
    config.pluginmanager.register(Recorder(Path(os.environ["TFPATCH_OUTCOMES"])))
