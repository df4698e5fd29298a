import re
import subprocess
import sys
from pathlib import Path

import pytest

from tfpatch import installed, series

SCRIPT = [sys.executable, str(Path(__file__).with_name("same_curves.py"))]


@pytest.mark.slow
def test_the_curves_coincide(tmp_path):
    if not any("keras_invariant_random" in i.plan.digests for i in installed.find(series.load())):
        pytest.skip("needs Keras 3.8 or later")
    command = [sys.executable, "-m", "tfpatch", "run", "--", *SCRIPT]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    gaps = dict(re.findall(r"^(.+): last loss .* gap (.+)$", done.stdout, re.MULTILINE))
    assert list(gaps) == ["one device", "XLA", "two replicas", "two workers"], done.stdout
    assert all(float(gap) < 1e-4 for gap in gaps.values()), done.stdout
    assert (tmp_path / "same_curves.png").read_bytes().startswith(b"\x89PNG")
