"""Tests what configure.py refuses. CI runs its real work."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).absolute().parents[2]


@pytest.fixture
def refusal(tmp_path):
    for name in ("configure.py", "series.toml", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)

    def run(*args, **env):
        command = [sys.executable, tmp_path / "configure.py", *args]
        env = {**os.environ, "PIP_NO_INDEX": "1", **env}
        done = subprocess.run(command, capture_output=True, text=True, env=env)
        assert done.returncode == 1
        assert "Traceback" not in done.stderr
        return done.stderr

    return run


def test_bad_choices(refusal, tmp_path):
    assert "2.7 is too old" in refusal("--tensorflow=2.7")
    if sys.version_info >= (3, 11):
        assert "pass --python python3.10" in refusal("--tensorflow=2.10")
    assert "takes a release such as" in refusal("--tensorflow=latest")
    assert "cannot run the interpreter absent" in refusal("--python=absent")
    assert "cannot run the interpreter other" in refusal(PYTHON_BIN_PATH="other")
    assert not (tmp_path / ".venv").exists()


def test_a_foreign_venv_is_kept(refusal, tmp_path):
    (tmp_path / ".venv/mine").mkdir(parents=True)
    assert "was not made by configure.py" in refusal()
    assert (tmp_path / ".venv/mine").exists()
