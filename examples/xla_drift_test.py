import subprocess
import sys
from pathlib import Path

import pytest
import xla_drift
from xla_drift import Run

SCRIPT = [sys.executable, str(Path(__file__).with_name("xla_drift.py"))]
OWN_MODEL = """
import tensorflow as tf
def net():
    return tf.keras.Sequential([tf.keras.Input((5,)), tf.keras.layers.Dense(3)])
"""


@pytest.mark.parametrize(
    "losses, norm, expected",
    [
        ([2.0, 1.5], 10.0, "within rounding drift"),
        ([2.0, 1.4], 10.1, "within rounding drift"),
        ([4.0, 3.0], 20.0, "scale error (first gradient 2.00"),
        ([1.0, 0.75], 5.0, "scale error (first gradient 0.50"),
        ([2.0, 3.0], 10.0, "right scale, but further off"),
        ([2.0, float("nan")], 10.0, "no verdict"),
    ],
)
def test_verdict_follows_the_figures(losses, norm, expected):
    plain = Run("plain", 2, [2.0, 1.5], [10.0, 1.0])
    control = Run("control", 2, [2.0, 1.53], [10.0, 1.0])
    run = Run("XLA", 2, losses, [norm, 1.0])
    assert xla_drift.verdict(run, plain, [control], 1e-7).startswith(expected)


def experiment(tmp_path, flags, *args):
    command = [sys.executable, "-m", "tfpatch", "run", *flags, "--", *SCRIPT, *args]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr
    assert "[18/18]" in done.stderr
    assert (tmp_path / "xla_drift.png").read_bytes().startswith(b"\x89PNG")
    return done.stdout


@pytest.mark.slow
def test_on_stock_only_the_stale_trace_is_a_scale_error(tmp_path):
    report = experiment(tmp_path, ["--stock"])
    assert "XLA: within rounding drift" in report
    assert "stale trace: scale error (first gradient 2.00" in report


@pytest.mark.slow
def test_patched_with_a_model_of_ones_own(tmp_path):
    (tmp_path / "mine.py").write_text(OWN_MODEL)
    assert "stale trace: within rounding drift" in experiment(tmp_path, [], "--model=mine.py:net")


def test_unknown_model_is_refused():
    done = subprocess.run([*SCRIPT, "--model=absent.py:net"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "absent.py:net is not" in done.stderr
