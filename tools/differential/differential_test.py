"""Patching does not change a program that was right: each of ours, on stock and patched code."""

import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tfpatch import installed, series

pytestmark = pytest.mark.slow

SERIES = series.load()
# To build a distributed model, stock traces functions that draw and average a batch.
FEWER_TRACES = {
    "compute_loss_scaled_by_hand",
    "even_batches_on_two_replicas",
    "keras_metric_in_py_function",
    "keras_metric_with_an_unreduced_loss",
    "loss_scale_on_two_replicas",
    "nn_loss_with_weights_of_unknown_rank",  # Here stock traces the branches of a `cond`.
    "scalar_loss_over_a_fixed_size",
    "unknown_dimensions_without_cond",  # Likewise.
}
# Hunks that no right program reaches on TensorFlow. Where no reason is given, stock raises.
UNREACHABLE = [
    "keras_build_outside_trace: keras/src/ops/operation.py",  # A hook's default.
    "keras_compiled_call_state: keras/src/ops/operation.py",  # Likewise.
    "keras_reduce_worker_logs: keras/src/backend/tensorflow/trainer.py",  # Stock raises.
    "keras_inline_distributed_steps: keras/src/backend/tensorflow/trainer.py",  # Likewise.
    "uneven_batch_loss: tensorflow/python/distribute/input_lib.py",  # Only on workers.
    "tf_keras_worker_metric_logs: tf_keras/src/engine/training.py",  # Likewise.
    "keras_gather_by_replica_id: keras/src/backend/tensorflow/trainer.py",  # Only on workers.
    "keras_build_on_composite_inputs: keras/src/trainers/trainer.py",  # A hook's default.
    "custom_gradient_captures: tensorflow/python/ops/while_v2.py",
    "keras_variable_ref: keras/src/backend/tensorflow/ops/core.py",
    "keras_distributed_class_weight: keras/src/trainers/data_adapters/tf_dataset_adapter.py",
    "svd_grad_unknown_size: tensorflow/python/ops/linalg_grad.py",
    "image_unknown_rank: tensorflow/python/ops/image_ops_impl.py",
    *["dilated_unknown_filter: tensorflow/python/ops/nn_ops.py"] * 2,
    "keras_digitize_tensor_bins: keras/src/backend/tensorflow/ops/numpy.py",
    "keras_associative_scan_length: keras/src/backend/tensorflow/ops/core.py",
    "keras_elastic_transform_batch: keras/src/backend/tensorflow/ops/image.py",  # Stock is wrong.
    *["keras_cast_for_collectives: keras/src/backend/tensorflow/trainer.py"] * 2,  # On workers.
]
# Importing runs such lines, so they show nothing.
INERT = re.compile(r"\s*($|#|\"\"\"|@|(def|class|from|import) )")


@pytest.fixture(scope="module")
def installs():
    found = {i.plan.package.name: i for i in installed.survey(SERIES)[0]}
    if len(found) < 3 or found["keras"].plan.version.release < (3, 15):
        pytest.skip("the programs need TensorFlow, tf-keras and Keras 3.15 or later")
    return found.values()


@pytest.fixture(scope="module")
def runs(installs, tmp_path_factory):
    def run(flags, options):
        output = tmp_path_factory.mktemp("sweep") / "output.json"
        command = [sys.executable, "-m", "tfpatch", "run", *flags, "--", "python"]
        subprocess.run(
            [*command, Path(__file__).with_name("sweep.py"), output, *options], check=True
        )
        return json.loads(output.read_text())

    return run(["--stock"], []), run([], ["--lines"])


def differing(runs, aspect):
    stock, patched = ({name: seen[aspect] for name, seen in r["programs"].items()} for r in runs)
    return {name: (stock[name], patched[name]) for name in stock if patched[name] != stock[name]}


@pytest.mark.parametrize("aspect", ["result", "warnings"])
def test_the_same_on_stock_and_patched(runs, aspect):
    assert differing(runs, aspect) == {}


def test_the_same_number_of_traces(runs):
    counts = differing(runs, "traces")
    assert counts.keys() == FEWER_TRACES, counts
    assert all(patched < stock for stock, patched in counts.values()), counts


def test_the_programs_pass_through_every_hunk(installs, runs):
    missed = []
    for install in installs:
        patched = install.plan.apply(install.stock())
        if patched.items() <= install.files.items():
            pytest.skip("lines are recorded in the overlay, which patched wheels do not need")
        for step in install.plan.steps:
            for path, hunks in step.hunks.items():
                ran = set(runs[1]["ran"].get(path, ()))
                final = set(patched[path].decode().splitlines())  # Later patches replace some.
                for hunk in hunks:
                    text = "\n".join(line[1:] for line in hunk.lines if line[0] == "+")
                    added = re.sub(r"import \([^)]*\)", "import x", text).split("\n")
                    code = {line for line in added if not INERT.match(line)} & final
                    if code and not code & ran:
                        missed.append(f"{step.patch.name}: {path}")
    missed, listed = Counter(missed), Counter(UNREACHABLE)
    assert not missed - listed and not listed - missed, (missed - listed, listed - missed)
