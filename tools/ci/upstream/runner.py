"""Runs test files, each in a fork of a process that has imported TensorFlow once.

It is a script, and runs in a network namespace of its own: some of upstream's tests start
servers or download files. A file's outcomes are written as it goes, so a time limit loses none.
"""

import fcntl
import json
import os
import re
import resource
import shlex
import signal
import socket
import struct
import sys
import tempfile
import types
import unittest
from importlib import import_module, util
from pathlib import Path
from typing import Any

import pytest

PASSED, SKIPPED = "passed", "skipped"  # Any other outcome is the reason of a failure.
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_XLA_FLAGS = ["--test_device=XLA_CPU", "--types=DT_HALF,DT_FLOAT,DT_DOUBLE,DT_INT32,DT_INT64"]


def _note(log: Path, test: str, outcome: str) -> None:
    with log.open("a") as file:
        print(json.dumps([test, outcome]), file=file)


class _Plugin:
    """Stands in for Keras's conftest.py, and gives both runs the same random numbers."""

    def __init__(self, log: Path, only: list[str]) -> None:
        self._log, self._only = log, set(only)

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        items[:] = [i for i in items if not self._only or i.nodeid.partition("::")[2] in self._only]

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            _note(self._log, "", str(report.longrepr).splitlines()[-1])

    def pytest_runtest_setup(self, item: Any) -> None:
        if item.get_closest_marker("multi_device"):
            pytest.skip("for JAX's devices")
        sys.modules["keras"].utils.set_random_seed(0)

    def pytest_runtest_logreport(self, report: Any) -> None:
        test = report.nodeid.partition("::")[2]
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            _note(self._log, test, str(crash.message if crash else report.longrepr))
        elif report.skipped or report.when == "call":
            _note(self._log, test, PASSED if report.passed else SKIPPED)


def _with_pytest(file: Path, log: Path, only: list[str]) -> None:
    conftest: Any = sys.modules.setdefault("conftest", types.ModuleType("conftest"))
    skip_if = pytest.mark.skipif
    conftest.skip_if_backend = lambda name, reason: skip_if(name == "tensorflow", reason=reason)
    options = ["-c", os.devnull, "--rootdir=.", "--noconftest", "--tb=line", "-pno:cacheprovider"]
    pytest.main([*options, str(file)], plugins=[_Plugin(log, only)])


def _as_main(file: Path, log: Path, only: list[str]) -> None:
    """TensorFlow's files make many of their tests under `if __name__ == "__main__"`."""
    run = unittest.TestCase.run

    def noting(case: Any, result: Any) -> None:
        test = f"{type(case).__name__}.{case._testMethodName}"
        if case._testMethodName == "test_session" or (only and test not in only):
            return
        own = unittest.TestResult()
        run(case, own)
        failures = [text for _, text in own.failures + own.errors]
        _note(log, test, failures[0][-600:] if failures else SKIPPED if own.skipped else PASSED)

    unittest.TestCase.run = noting  # type: ignore[assignment, method-assign]
    # Tests with several processes start this again, as they would Bazel's binary.
    binary = file.with_suffix("")
    binary.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, str(file)])} "$@"\n')
    binary.chmod(0o700)
    sys.argv = [str(binary), *_XLA_FLAGS * ("import xla_test" in file.read_text("utf-8"))]
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__ = str(file)
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(main))
    except SystemExit:
        pass
    except Exception as error:  # noqa: BLE001
        _note(log, "", repr(error))


def _run(job: dict[str, Any], seconds: int, scratch: str) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    signal.alarm(20 * seconds)  # For a test that hangs.
    log, source = Path(job["log"]), Path(job["source"])
    output = os.open(log.with_suffix(".out"), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.chdir(scratch)
    tempfile.tempdir = os.environ["TEST_TMPDIR"] = scratch
    # A copy, so that the checkout's sources cannot take the place of the installed ones.
    text = source.read_text(encoding="utf-8")
    if job["package"] == "tf_keras":  # Its wheel keeps the sources under src/.
        text = re.sub(r"\b(from|import) tf_keras\b", r"\1 tf_keras.src", text)
    if job["package"] == "tensorflow":  # The wheel lacks tensorflow.compiler.tests.
        compiler = Path(job["checkout"], "tensorflow/compiler")
        import_module("tensorflow.compiler").__path__.append(str(compiler))
    file = Path(scratch, source.name)
    file.write_text(text, encoding="utf-8")
    (_with_pytest if job["package"] == "keras" else _as_main)(file, log, job["only"])


def main() -> None:
    seconds, width, jobs = json.load(sys.stdin)
    fcntl.ioctl(socket.socket(), _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    if jobs[0]["package"] == "keras" and util.find_spec("torch"):
        __import__("torch")  # After TensorFlow, it crashes.
    if jobs[0]["package"] == "tf_keras":
        os.environ["TF_USE_LEGACY_KERAS"] = "1"
    __import__(jobs[0]["package"])
    running: dict[int, tuple[Path, Any]] = {}
    while jobs or running:
        if jobs and len(running) < width:
            job, scratch = jobs.pop(0), tempfile.TemporaryDirectory()
            Path(job["log"]).write_text("")
            if not (child := os.fork()):
                try:
                    _run(job, seconds, scratch.name)
                finally:
                    os._exit(0)
            running[child] = Path(job["log"]), scratch
            continue
        child, status = os.wait()
        log, scratch = running.pop(child)
        scratch.cleanup()
        _note(log, "status", str(os.waitstatus_to_exitcode(status)))
        log.replace(log.with_suffix(".done"))


if __name__ == "__main__":
    main()
