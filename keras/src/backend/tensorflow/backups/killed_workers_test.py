"""Kills real workers at seeded random moments, and resumes their training.

A moment is the start of a step or of a file operation, or up to 30 ms after
one, which can be in the middle of a write. `nox -s resume` sets
`KILL_SEEDS`, and runs that many seeds with two kills each.
"""

import functools
import os
import random
import signal
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import callbacks
from keras.src import layers
from keras.src import optimizers
from keras.src import testing
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.trainers.data_adapters.py_dataset_adapter import PyDataset

pytestmark = pytest.mark.slow

SWEEP = int(os.environ.get("KILL_SEEDS", 0))
FIRST = int(os.environ.get("FIRST_KILL_SEED", 0))
SCORES = [0.5, 0.9, 0.6, 0.55, 0.7, 0.4, 0.95]
X, Y = util.arrays(12)
_FILE_EVENTS = ("open", "os.mkdir", "os.remove", "os.rename", "os.rmdir")


class Batches(PyDataset):
    def __init__(self):
        super().__init__()
        self.order = np.arange(len(X))

    def __len__(self):
        return 3

    def __getitem__(self, index):
        rows = self.order[4 * index :][:4]
        return X[rows], Y[rows]

    def on_epoch_end(self):
        np.random.shuffle(self.order)

    def get_backup_state(self):
        return self.order

    def set_backup_state(self, state):
        self.order = state


def data(kind):
    dataset = tf.data.Dataset.from_tensor_slices((X, Y)).shuffle(12, 1).batch(4)
    return [
        {"x": dataset},
        {"x": X, "y": Y, "batch_size": 4},
        {"x": Batches()},
        {"x": dataset.repeat(), "steps_per_epoch": 2},
    ][kind]


class Killer(callbacks.Callback):
    """Counts moments until training ends, and kills this process at one."""

    def __init__(self, folder, moment=None, delay=0):
        super().__init__()
        self.folder, self.moment, self.delay = str(folder), moment, delay
        self.count = 0
        sys.addaudithook(self.audit)

    def audit(self, event, args):
        if (
            self.folder
            and event in _FILE_EVENTS
            and self.folder in str(args[0])
        ):
            self.on_train_batch_begin(None)

    def kill(self):
        folder, self.folder = self.folder, None
        if folder:
            Path(folder).with_name("it was a kill").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    def on_train_batch_begin(self, batch, logs=None):
        self.count += 1
        if self.count == self.moment and self.delay:
            threading.Timer(self.delay, self.kill).start()
        elif self.count == self.moment:
            self.kill()

    def on_epoch_end(self, epoch, logs):
        logs["score"] = SCORES[epoch]

    def on_train_end(self, logs=None):
        self.folder = None  # With its backup gone, a run starts over.


class Losses(callbacks.Callback):
    """A user's callback, whose state differs between the workers."""

    def __init__(self, index):
        super().__init__()
        self.seen = np.array([index], "float64")

    def on_train_batch_end(self, batch, logs):
        self.seen = np.append(self.seen, logs["loss"])

    def get_backup_state(self):
        return self.seen

    def set_backup_state(self, state):
        self.seen = state


def train(root, seed, strategy, kill=None):
    """One of many jobs. `kill` is a worker, a moment and a delay."""
    choose = random.Random(seed).choice
    index = strategy.cluster_resolver.task_id
    folder = Path(root, choose(["shared", f"own{index}"]))
    folder.mkdir(parents=True, exist_ok=True)
    best, log = folder / "best.weights.h5", folder / "log.csv"
    with strategy.scope():
        half = layers.Dense(3, kernel_initializer="ones", dtype="mixed_float16")
        model = util.dense_model(layers.Dropout(0.3, seed=1), half)
        optimizer = optimizers.LossScaleOptimizer(
            optimizers.SGD(0.05, 0.5), 2.0**16, dynamic_growth_steps=3
        )
        model.compile(optimizer, "mse")
    watch = {"monitor": "score", "mode": "max"}
    used = [
        callbacks.ModelCheckpoint(
            best, save_best_only=True, save_weights_only=True, **watch
        ),
        callbacks.ReduceLROnPlateau(patience=2, **watch),
        callbacks.EarlyStopping(patience=3, restore_best_weights=True, **watch),
        callbacks.CSVLogger(log, append=choose([True, False])),
        losses := Losses(index),
    ]
    backup = callbacks.BackupAndRestore(
        str(folder / "backup"), choose(["epoch", 2, 4]), choose([True, False])
    )
    used.insert(choose(range(len(used) + 1)), backup)
    killer = Killer(folder, *(kill[1:] if kill and kill[0] == index else ()))
    used.insert(0, killer)
    with warnings.catch_warnings():
        false = "(?s).*(`BackupAndRestore`|is missing|same batches)"
        warnings.filterwarnings("error", false)
        model.fit(
            **data(seed % 4), epochs=len(SCORES), callbacks=used, verbose=0
        )
    last = model.get_weights(), [v.numpy() for v in optimizer.variables]
    model.load_weights(best)
    files = model.get_weights(), log.read_text(), (folder / "backup").exists()
    return killer.count, (last, losses.seen, files)


def killed(root, seed, attempt, strategy):
    rng = random.Random(f"{seed} {attempt}")
    worker, delay = rng.randrange(2), rng.choice([0, rng.uniform(0, 0.03)])
    # A later attempt has fewer moments left, and may be killed as it restores.
    share = rng.uniform(0.2, 0.8) if attempt == 0 else rng.uniform(0, 0.15)
    count = int(
        Path(root, f"count{strategy.cluster_resolver.task_id}").read_text()
    )
    kill = worker, 1 + int(share * count), delay
    return train(root / "killed", seed, strategy, kill)


def unbroken(root, seed, strategy):
    count, result = train(root / "unbroken", seed, strategy)
    Path(root, f"count{strategy.cluster_resolver.task_id}").write_text(
        str(count)
    )
    return result


class KilledWorkersTest(testing.TestCase, parameterized.TestCase):
    @parameterized.parameters(range(FIRST, FIRST + (SWEEP or 1)))
    def test_ends_as_an_unbroken_run(self, seed):
        root = Path(self.get_temp_dir())
        cases = {"unbroken": functools.partial(unbroken, root, seed)}
        clusters = []
        for attempt in range(2 if SWEEP else 1):
            cases["killed"] = functools.partial(killed, root, seed, attempt)
            clusters.append(util.Workers(cases))
            with self.assertRaises(AssertionError):
                clusters[-1].results("killed")
            (root / "killed" / "it was a kill").unlink()
            cases = {}
        finish = functools.partial(train, root / "killed", seed)
        results = util.Workers({"finish": finish}).results("finish")
        expected = clusters[0].results("unbroken")
        util.assert_same([result for _, result in results], expected, 0)


if __name__ == "__main__":
    absltest.main()
