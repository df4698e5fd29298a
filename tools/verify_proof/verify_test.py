"""Runs `tfpatch verify` on real scripts. A sample by default, and all with `nox -s verify`."""

import importlib.util
import json
import linecache
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = str(Path(__file__).with_name("user_programs.py"))
VERIFY = [sys.executable, "-m", "tfpatch", "verify"]
# Each script's flag, and the kind, a part of the name and a part of the advice of its cause.
FAULTS = {
    "batch_statistics": ("--workers=2", "layer", "norm", "synchronized=True"),
    "own_layer": ("--replicas=2", "layer", "centre", "whole batch"),
    "between_layers": ("--replicas=2", "layer", "before it calls", ""),
    "neighbouring_rows": ("--replicas=3", "layer", "rolled", ""),
    "noise_into_statistics": ("--replicas=2", "layer", "norm", "synchronized=True"),
    "statistics_in_a_library": ("--replicas=2", "layer", "conv1_bn", "layer.synchronized = True"),
    "fine_tuning": ("--replicas=2 --fit=2", "layer", "norm", "synchronized=True"),
    "divided_twice": ("--replicas=2", "loss", "loss", "once too often"),
    "only_in_the_short_batch": ("--replicas=2", "loss", "loss", ""),
    "mean_in_a_loop": ("--replicas=2", "loss", "loss", "compute_average_loss"),
    "other_under_xla_in_a_loop": ("--xla", "layer", "ranked", "tfpatch.compare"),
    "summed_penalty": ("--replicas=2", "loss", "loss", ""),
    "dice_loss": ("--replicas=2", "loss", "loss", ""),
    "assigning_metric": ("--replicas=2", "metric", "worst", ""),
    "unscaled_step": ("--replicas=2", "optimizer", "kernel_momentum", "compute_average_loss"),
    "clipping_in_tf_keras": ("--replicas=2", "optimizer", "kernel", "clipped"),
    "running_state": ("--replicas=2", "state", "peak", ""),
    "fixed_batch_size": ("--replicas=2", "error", "reshape", ""),
    "overflow": ("--replicas=2", "update", "", "overflowed in one arm only"),
    "missing_op": ("--xla", "error", "PyFunc", "XLA lacks"),
    "other_under_xla": ("--xla", "layer", "resized", "tfpatch.compare"),
}
# Each script, and a part of the note that it has to get.
RIGHT = {
    "uneven_batches": "",
    "deep": "",
    "mixed_float16": "KERAS_INVARIANT_RANDOM=1. Set it",
    "mixed_bfloat16": "KERAS_INVARIANT_RANDOM=1. Set it",
    "masked_attention": "made alike",
    "own_strategy": "",
    "kept_replica_count": "",
    "adversarial": "made alike",
    "dropout_in_tf_keras": "replaced by values",
    "direct_draws": "replaced by values",
    "named_inputs": "",
}
# These take each replica's mean, which is right only where all replicas have equally many rows.
EVEN_ONLY = ("kept_replica_count", "adversarial", "dropout_in_tf_keras")
MODEL = """
import keras, numpy as np
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
x = np.ones((8, 2))
"""

whole_proof = pytest.mark.skipif("WHOLE_PROOF" not in os.environ, reason="run `nox -s verify`")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current folder, and the one for temporary files."""
    pytest.importorskip("keras", minversion="3.15")
    if not importlib.util.find_spec("tf_keras"):
        pytest.skip("the scripts need tf-keras too")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("KERAS_INVARIANT_RANDOM", raising=False)
    return tmp_path


def verify(flags, *script, status, stdin="", code="--patched"):
    words = [*VERIFY, *flags.split(), *(["--", "python", *script] if script else [])]
    words = [*VERIFY[:-1], "run", code, "--", *words] if code == "--stock" else words
    words[len(VERIFY) : len(VERIFY)] = [code] * (code == "--patched")
    done = subprocess.run(words, capture_output=True, text=True, input=stdin)
    assert done.returncode == status, done.stdout + done.stderr
    assert not [*Path.cwd().iterdir()]
    return json.loads(done.stdout) if "--json" in flags else done.stdout + done.stderr


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([], "name a command"),
        (["--replicas=1", "--", "python", "x.py"], "2 or more"),
        (["--steps=0", "--", "python", "x.py"], "above 0"),
        (["--fit=0", "--", "python", "x.py"], "above 0"),
        (["absent.ipynb"], "No such file"),
        (["--", "python", "-I", "x.py"], "drop that flag"),
        (["--", "bash", "train.sh"], "write: python SCRIPT"),
    ],
)
def test_bad_arguments(arguments, message):
    done = subprocess.run([*VERIFY, *arguments], capture_output=True, text=True)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "script, message",
    [
        (["-c", "print(1)"], "without calling Keras's `fit`"),
        (["-c", "import absent"], "No module named 'absent'"),
        (["absent.py"], "can't open file"),
        (["-c", "import time; time.sleep(99)"], "raise --timeout"),
    ],
)
def test_a_script_that_never_trains(folder, script, message):
    assert message in verify(f"--timeout={1 if 'timeout' in message else 99}", *script, status=2)


@pytest.mark.slow
def test_the_report_on_a_script_with_callbacks_and_endless_data(folder):
    script = f"""{MODEL}
import atexit, itertools
atexit.register(model.save, "atexit.keras")
model = keras.Sequential([keras.layers.Dropout(0.5), keras.layers.BatchNormalization(), model])
model.compile("sgd", "mse")
data = ((np.random.rand(8, 2), x[:, :1]) for _ in itertools.count())
try:
    model.fit(data, callbacks=[keras.callbacks.CSVLogger("log.csv")])
finally:
    model.save("finally.keras")
"""
    text = " ".join(verify("", "-c", script, status=1).split())
    assert "Checked `fit` number 1" in text and "halved update" in text
    assert "in 3 steps of 8 rows" in text and "the same up to rounding 2 replicas" in text
    assert "2 replicas: the first layer that differs is batch_normalization" in text
    assert "synchronized=True" in text and "dropout were made alike" in text


@whole_proof
@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_named(folder, name):
    flag, kind, part, advice = FAULTS[name]
    report = verify(f"--json {flag}", PROGRAMS, name, status=1)
    cause = report["arms"][0]["cause"]
    assert not report["agree"] and cause["kind"] == kind, cause
    assert part in cause["name"] and advice in cause["advice"], cause
    shown = [line.rpartition(":") for line in cause["lines"][:3]]
    assert any(f"# <{name}>" in linecache.getline(file, int(n)) for file, _, n in shown), cause


@whole_proof
@pytest.mark.parametrize("name", RIGHT)
@pytest.mark.parametrize("seed", range(5))
def test_a_right_script_passes(folder, name, seed):
    more = f"--replicas={4 if name in EVEN_ONLY else 3}"
    flags = "--json --xla " + ["--replicas=2", "--workers=2", more][seed % 3]
    report = verify(flags, PROGRAMS, name, str(seed), status=0)
    assert [arm["verdict"] for arm in report["arms"]] == ["the same up to rounding"] * 2
    assert all("loss" in arm["gaps"] and "update" in arm["gaps"] for arm in report["arms"])
    assert RIGHT[name] in " ".join(report["notes"])


@whole_proof
@pytest.mark.parametrize("name", ["right_loop", "epochs_in_a_function"])
def test_a_right_loop_passes(folder, name):
    report = verify("--json --xla --replicas=2 --workers=2", PROGRAMS, name, status=0)
    assert report["rows"] == [16, 16, 4] and report["checked"]["fit"] is None
    assert all(arm["judged"] == [2, 3, 4] and "output" in arm["gaps"] for arm in report["arms"])


@whole_proof
@pytest.mark.parametrize("flag, status", [("--xla", 0), ("--replicas=2", 2)])
def test_a_loop_needs_a_strategy_for_replicas(folder, flag, status):
    text = " ".join(verify(flag, PROGRAMS, "loop_without_strategy", status=status).split())
    assert "the same up to rounding" in text and "needs a strategy" in text


@whole_proof
def test_every_optimizer_of_a_loop_has_a_turn(folder):
    assert verify("--json --xla", PROGRAMS, "on_batches", status=0)["rows"] == [16] * 6


@whole_proof
def test_where_rounding_hides_a_planted_fault_it_cannot_tell(folder):
    (arm,) = verify("--json --xla", PROGRAMS, "chaotic", status=2)["arms"]
    assert arm["verdict"] == "cannot tell" and "float32" in arm["help"]


@whole_proof
@pytest.mark.parametrize("seed, flag, status", [(0, "--replicas=2", 0), (1, "--workers=2", 2)])
def test_a_right_script_passes_unless_one_ulp_moves_it_far(folder, seed, flag, status):
    report = verify(f"--json --xla {flag}", PROGRAMS, "deep_chaotic", str(seed), status=status)
    assert not any(arm["cause"] for arm in report["arms"])


@whole_proof
@pytest.mark.parametrize("name, line", [("clipped", "compile("), ("scalar_loss", "def mean_error")])
def test_the_installed_code_is_checked_and_the_patches_are_offered(folder, name, line):
    text = verify("--replicas=2", PROGRAMS, name, status=1, code="--stock")
    assert "without the patches" in (text := " ".join(text.split()))
    assert "The patches cure this" in text and line in text


@whole_proof
def test_a_script_that_activates_the_patches(folder, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(PROGRAMS).parents[1]))
    script = f"import tfpatch; tfpatch.activate(){MODEL}model.fit(x, x[:, :1])"
    assert verify("--json --xla", "-c", script, status=0, code="")["checked"]["patched"]


@whole_proof
def test_the_advice_for_a_library_works(folder):
    verify("--replicas=2", PROGRAMS, "synchronized_in_a_library", status=0)


@whole_proof
def test_keras_keeps_its_own_compiled_functions(folder, monkeypatch):
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")
    verify("--xla", PROGRAMS, "grouped_convolution", status=0)


@whole_proof
def test_a_notebook_that_reads_stdin(folder, tmp_path_factory):
    cells = [
        f"%matplotlib inline\n!echo 1 > log\nimport sys{MODEL}x = np.loadtxt(sys.stdin)",
        "%%time\n\nnorm = keras.layers.BatchNormalization()\n"
        "model = keras.Sequential([keras.Input((2,)), norm, model])",
        "model.compile('sgd', 'mse')\nmodel.fit(x, x[:, :1])",
    ]
    path = tmp_path_factory.mktemp("notebook") / "train.ipynb"
    path.write_text(json.dumps({"cells": [{"cell_type": "code", "source": c} for c in cells]}))
    text = verify(f"--workers=2 {path}", status=1, stdin="1 2\n3 5\n8 1\n0 4\n")
    assert "train.ipynb[cell 2]:3: norm = keras" in text and [*path.parent.iterdir()] == [path]


@whole_proof
def test_a_loaded_model_after_clear_session(folder):
    assert verify("--json --replicas=2 --workers=2", PROGRAMS, "reloaded", status=0)["agree"]


@whole_proof
def test_an_installed_script_has_no_lines_to_show(folder, tmp_path_factory):
    script = shutil.copy(PROGRAMS, tmp_path_factory.mktemp("site-packages"))
    text = verify("--replicas=2", script, "dice_loss", status=1)
    assert "the loss does not" in text and "Traceback" not in text


@whole_proof
def test_an_error_of_the_script_that_is_named_like_ours_is_a_finding(folder):
    script = f"""import csv, tensorflow as tf{MODEL}
if len(tf.config.list_logical_devices()) > 1:
    raise csv.Error("mine")
model.fit(x, x[:, :1])
"""
    assert "2 replicas: Error: mine" in verify("--replicas=2", "-c", script, status=1)


@whole_proof
def test_keras_can_turn_xla_off(folder):
    assert "Keras turns XLA off" in verify("--xla", PROGRAMS, "refusing_xla", status=0)


@whole_proof
def test_a_launcher_does_not_go_on(folder):
    train = f"import os; del os.environ['TF_CONFIG']{MODEL}model.fit(x, x[:, :1])"
    launcher = "import subprocess, sys; subprocess.run(sys.argv[1:]); open('published', 'w')"
    assert verify("--json --xla", "-c", launcher, "python", "-c", train, status=0)["agree"]


@whole_proof
def test_each_run_starts_from_the_same_files(folder):
    verify("--xla", "-c", f"import os; os.mkdir('run'){MODEL}model.fit(x, x[:, :1])", status=0)


@whole_proof
def test_stock_names_the_patches_that_a_script_needs(folder):
    report = verify("--json --stock --replicas=2", PROGRAMS, "clipped", status=1)
    assert not report["arms"][0]["cause"]
    assert [arm["verdict"] for arm in report["stock"]["arms"]][1] == "differs"
    assert report["stock"]["needs"] == ["keras_sum_gradients_first"]


@whole_proof
def test_stock_is_enough_for_a_plain_script(folder):
    text = verify("--stock --xla", "-c", f"{MODEL}model.fit(x, x[:, :1])", status=0)
    assert "needs no patch" in text


@whole_proof
@pytest.mark.parametrize(
    "script, message",
    [
        ([PROGRAMS, "unseeded"], "shifted (Lambda)"),
        (["-c", f"{MODEL}model.fit(x * np.nan, x[:, :1])"], "the first loss is nan"),
        (["-c", f"{MODEL}model.fit(np.ones((8, 3)), x[:, :1])"], "on one device and without XLA"),
    ],
)
def test_a_script_that_cannot_be_compared(folder, script, message):
    assert message in " ".join(verify("--xla", *script, status=2).split())
