"""Tests that backups resume on stock Keras, and that stock's resume here.

`EARLIER_TOOLS` can list the `tools` folders of earlier revisions to test too.
"""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import callbacks
from keras.src import layers
from keras.src import models
from keras.src import optimizers
from keras.src import testing

pytestmark = pytest.mark.slow

EARLIER = [t for t in os.getenv("EARLIER_TOOLS", "").split(os.pathsep) if t]
SCORES = [5.0, 1.0, 2.0, 3.0, 4.0, 0.0]
X = np.random.RandomState(0).randn(8, 4).astype("float32")
# The options of a backup, and the epoch that it resumes at.
BACKUPS = {
    "epoch": ({}, 2),
    "steps": ({"save_freq": 3}, 1),
    "damaged": ({"double_checkpoint": True}, 1),
}


def small_model():
    dense = layers.Dense(2, kernel_initializer="ones")
    model = models.Sequential([layers.Input((4,)), dense])
    model.compile(optimizers.SGD(0.1, 0.5), "mse", run_eagerly=True)
    return model


def fit_with_callbacks(folder, interrupted_at=None):
    def score(epoch, logs):
        if epoch == interrupted_at:
            raise InterruptedError
        logs["score"] = SCORES[epoch]

    watch, best = {"monitor": "score", "mode": "min"}, f"{folder}/best.keras"
    used = [
        callbacks.LambdaCallback(on_epoch_end=score),
        callbacks.ModelCheckpoint(best, save_best_only=True, **watch),
        callbacks.ReduceLROnPlateau(patience=2, **watch),
        callbacks.EarlyStopping(patience=3, restore_best_weights=True, **watch),
        callbacks.CSVLogger(f"{folder}/log.csv"),
        callbacks.BackupAndRestore(f"{folder}/backup"),
    ]
    os.makedirs(folder, exist_ok=True)
    model = small_model()
    model.fit(X, X[:, :2], 4, len(SCORES), 0, used, shuffle=False)
    found = [v.numpy() for v in (*model.weights, *model.optimizer.variables)]
    model.load_weights(best)
    return found, model.get_weights(), Path(folder, "log.csv").read_text()


def fit(folder, name, epochs):
    """Returns the epochs that were trained, and then the variables."""
    model = small_model()
    used = [callbacks.EarlyStopping("loss", 0, 9, restore_best_weights=True)]
    if folder:
        options = {"delete_checkpoint": False, **BACKUPS[name][0]}
        used.append(callbacks.BackupAndRestore(f"{folder}/{name}", **options))
    history = model.fit(X, X[:, :2], 4, epochs, 0, used, shuffle=False)
    variables = [*model.weights, *model.optimizer.variables]
    return history.epoch, np.concatenate([np.ravel(v) for v in variables])


def back_up(folder):
    for name in BACKUPS:
        fit(folder, name, 2)
    Path(folder, "damaged", "latest.weights.h5").write_text("damaged")


def resume(folder):
    return {name: np.append(*fit(folder, name, 3)) for name in BACKUPS}


def other_side(ours, theirs):
    back_up(theirs)
    if hasattr(callbacks.EarlyStopping, "get_backup_state"):  # Revision 3.
        with contextlib.suppress(InterruptedError):
            fit_with_callbacks(f"{theirs}/callbacks", 3)
        return
    back_up(f"{theirs}/own")
    np.savez(f"{theirs}/from_ours.npz", **resume(ours))
    np.savez(f"{theirs}/from_own.npz", **resume(f"{theirs}/own"))


class StockBackupsTest(testing.TestCase, parameterized.TestCase):
    @parameterized.parameters([None, *EARLIER])
    def test_both_ways(self, tools):
        ours, theirs = self.get_temp_dir(), self.get_temp_dir()
        back_up(ours)
        flags = [] if tools else ["--stock"]
        run = [sys.executable, "-m", "tfpatch", "run", *flags, "--"]
        subprocess.run(
            [*run, sys.executable, __file__, "--other-side", ours, theirs],
            env={**os.environ, **({"PYTHONPATH": tools} if tools else {})},
            check=True,
            timeout=600,
        )
        if os.path.exists(f"{theirs}/callbacks"):
            np.testing.assert_equal(
                fit_with_callbacks(f"{theirs}/callbacks"),
                fit_with_callbacks(f"{ours}/callbacks"),
            )
            expected, others = resume(ours), []
        else:
            expected = np.load(f"{theirs}/from_own.npz")
            others = [np.load(f"{theirs}/from_ours.npz")]
        for found in [*others, resume(theirs)]:
            for name, (_, first) in BACKUPS.items():
                self.assertEqual(found[name][0], first)
                np.testing.assert_array_equal(found[name], expected[name], name)
        unbroken = fit(None, None, 3)[1]
        np.testing.assert_array_equal(expected["epoch"][1:], unbroken)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--other-side"]:
        other_side(*sys.argv[2:])
    else:
        absltest.main()
