import re
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = [sys.executable, str(Path(__file__).with_name("same_curves.py"))]

pytestmark = pytest.mark.slow


def run(folder, *flags):
    command = [sys.executable, "-m", "tfpatch", "run", *flags, "--", *SCRIPT]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    assert (folder / "same_curves.png").read_bytes().startswith(b"\x89PNG")
    gaps = re.findall(r"^(.+): last loss .* gap (.+)$", done.stdout, re.MULTILINE)
    return {name: float(gap) for name, gap in gaps}, done.stdout


def test_the_curves_coincide(tmp_path):
    gaps, report = run(tmp_path)
    assert list(gaps) == ["one device", "two replicas", "two workers"], report
    assert all(gap < 1e-4 for gap in gaps.values()), report


def test_on_stock_replicas_differ_and_workers_raise(tmp_path):
    gaps, report = run(tmp_path, "--stock")
    assert gaps["two replicas"] > 1e-2
    assert "two workers raised ValueError" in report
