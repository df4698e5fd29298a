import re
import subprocess
import sys

import pytest

from tfpatch import installed, series

REAL = series.load()


@pytest.mark.slow
def test_table_and_status_on_the_real_tensorflow():
    if not installed.versions(REAL):
        pytest.skip("needs TensorFlow")
    tool = [sys.executable, "-m", "tfpatch"]
    command = [*tool, "run", "--stock", "--", *tool, "check"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    rows = {row[0]: row[1:] for row in (re.split("  +", line) for line in done.stdout.splitlines())}
    assert rows["loss traced for 2 replicas, run on 4"] == ["3", "4.5", "3"]
    assert rows["mean of 4096 float16 30s"] == ["30", "inf", "30"]
    if installed.find(REAL)[0].plan.version.release >= (2, 10):
        assert rows["#105334 tf.keras, None batch"][2] == "32x128"
