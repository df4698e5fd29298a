"""Tests optimizers, random layers and callbacks on real worker processes.

One cluster runs all cases, the last of which kills a worker. A second one
resumes that training.
"""

import csv
import functools
import os
import shutil
import signal
import tempfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import callbacks
from keras.src import constraints
from keras.src import layers
from keras.src import models
from keras.src import optimizers
from keras.src import testing
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.backend.tensorflow.replicas import optimizer_test_util as loop
from keras.src.saving import saving_api
from keras.src.utils import rng_utils

pytestmark = pytest.mark.slow


def setUpModule():
    util.split_cpu()


def overflow(strategy):
    parts = loop.gradients()
    parts[1, -1, 2, 0] = np.inf

    def make():
        inner = optimizers.SGD(0.1, clipnorm=0.5)
        return optimizers.LossScaleOptimizer(inner, initial_scale=4.0)

    return loop.apply(strategy, make, parts)


def everything(strategy):
    """Sparse gradients, masked statistics, and a worker without a last row."""
    with strategy.scope():
        rng_utils.set_random_seed(0)
        model = models.Sequential(
            [
                layers.Input((3,), dtype="int32"),
                layers.Embedding(5, 2, mask_zero=True),
                layers.BatchNormalization(synchronized=True, momentum=0.5),
                layers.GlobalAveragePooling1D(),
                layers.Dense(2, kernel_constraint=constraints.MaxNorm(0.5)),
            ]
        )
        optimizer = optimizers.SGD(
            0.1,
            global_clipnorm=0.1,
            weight_decay=0.1,
            gradient_accumulation_steps=2,
            use_ema=True,
            ema_momentum=0.5,
            ema_overwrite_frequency=2,
        )
        model.compile(optimizer, "mse")
    tokens = np.random.RandomState(0).randint(5, size=(25, 3))
    tokens[:, :2] = [1, 2]
    y = util.arrays(25)[1]
    return util.fit(model, tokens, y, batch_size=8, epochs=2)["weights"]


def dropout(strategy):
    with strategy.scope():
        layer = layers.Dropout(0.5, seed=1)
        run = tf.distribute.get_strategy().run
    step = tf.function(
        lambda: run(lambda: layer(tf.ones((4, 9)), training=True))
    )
    return step().numpy()


def task(strategy):
    resolver = getattr(strategy, "cluster_resolver", None)
    return resolver.task_id if resolver else 0


def trainable(strategy):
    with strategy.scope():
        model = util.dense_model()
        model.compile(
            optimizers.Adam(0.05, clipnorm=0.1), "mse", metrics=["mae"]
        )
    return model


def write_files(root, strategy):
    """Fits twice, with each callback on a shared and on a separate folder."""
    model = trainable(strategy)
    folders = [Path(root, "shared"), Path(root, f"own{task(strategy)}")]
    # No epoch improves that much, so it stops after two epochs.
    stop = callbacks.EarlyStopping(patience=1, min_delta=100)
    used = [stop]
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
        used += [
            callbacks.ModelCheckpoint(folder / "new/last.keras"),
            callbacks.ModelCheckpoint(
                folder / "best.weights.h5",
                save_best_only=True,
                save_weights_only=True,
            ),
            callbacks.BackupAndRestore(
                str(folder / "backup"), double_checkpoint=True
            ),
            callbacks.CSVLogger(folder / "log.csv", append=True),
        ]
    data = util.arrays(16)
    for _ in range(2):
        util.fit(
            model, *data, 8, epochs=9, validation_data=data, callbacks=used
        )
    for folder in folders:
        model.save(folder / "model.keras")
    return model.get_weights()


class Kill(callbacks.Callback):
    """Kills this process in the middle of the third epoch."""

    def on_train_batch_end(self, batch, logs=None):
        if int(self.model.optimizer.iterations.numpy()) == 10:
            os.kill(os.getpid(), signal.SIGKILL)


def backed_up(root, names, strategy, kill=False):
    used = [
        callbacks.BackupAndRestore(f"{root}/{name.format(task(strategy))}")
        for name in names
    ]
    if kill and task(strategy) == 1:
        used.append(Kill())
    model = trainable(strategy)
    result = util.fit(model, *util.arrays(32), 8, epochs=4, callbacks=used)
    return result["weights"], result["epochs"]["loss"]


def read_csv(path):
    with open(path) as f:
        header, *rows = csv.reader(f)
    return header, np.array(rows, float)


class TrainingOnWorkersTest(testing.TestCase, parameterized.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.root = Path(tempfile.mkdtemp())
        cls.addClassCleanup(shutil.rmtree, cls.root)
        cls.workers = util.Workers(
            {
                "overflow": overflow,
                "everything": everything,
                "dropout": dropout,
                "files": functools.partial(write_files, cls.root / "files"),
                "killed": functools.partial(
                    backed_up, cls.root, ["shared", "own{}"], kill=True
                ),
            }
        )

    @parameterized.parameters("overflow", "everything")
    def test_as_one_device(self, name):
        expected = globals()[name](util.one_device())
        for result in self.workers.results(name):
            util.assert_same(result, expected)

    def test_dropout_masks_differ(self):
        first, second = self.workers.results("dropout")
        util.assert_same(first, dropout(util.one_device()))
        self.assertFalse(np.array_equal(first, second))

    def test_files_are_those_of_one_device(self):
        weights = write_files(self.root / "alone", util.one_device())
        util.assert_same(self.workers.results("files"), [weights] * 2)

        def contents(folder):
            model = util.dense_model()
            model.load_weights(folder / "best.weights.h5")
            saved = [
                saving_api.load_model(folder / name).get_weights()
                for name in ("new/last.keras", "model.keras")
            ]
            names = sorted(
                str(f.relative_to(folder)) for f in folder.rglob("*")
            )
            log = read_csv(folder / "log.csv")
            return names, log, model.get_weights(), saved

        expected = contents(self.root / "alone/shared")
        self.assertLen(expected[1][1], 4)  # Both fits stopped early.
        for name in ("shared", "own0", "own1"):
            util.assert_same(contents(self.root / "files" / name), expected)

    def test_killed_run_resumes_to_the_weights_of_an_unbroken_one(self):
        with self.assertRaises(AssertionError):
            self.workers.results("killed")
        shutil.rmtree(self.root / "own1")  # Its machine is replaced.
        restarted = util.Workers(
            {
                name: functools.partial(backed_up, self.root, [name])
                for name in ("shared", "own{}")
            }
        )
        weights, losses = backed_up(self.root, [], util.one_device())
        for name in ("shared", "own{}"):
            # Only the last two epochs are run again.
            util.assert_same(
                restarted.results(name), [(weights, losses[2:])] * 2
            )
        for name in ("shared", "own0", "own1"):
            self.assertFalse((self.root / name).exists())


if __name__ == "__main__":
    absltest.main()
