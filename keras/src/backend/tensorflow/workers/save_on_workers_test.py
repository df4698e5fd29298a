"""Tests saves by two workers, one of which overtakes the other."""

import inspect
import os
from pathlib import Path
from unittest import mock

import h5py
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import callbacks
from keras.src import layers
from keras.src import models
from keras.src import testing
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.backend.tensorflow.workers import (
    worker_threads_test_util as threads,
)
from keras.src.saving import saving_api
from keras.src.utils import file_utils


def setUpModule():
    util.split_cpu()


class Interrupted(layers.Identity):
    """Calls `action` in the middle of a save."""

    action = None

    def save_own_variables(self, store):
        self.action()


class SaveOnWorkersTest(testing.TestCase, parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.folder = Path(self.get_temp_dir())
        self.hook = Interrupted()
        self.hook.action = lambda: None
        self.slow, self.fast = threads.worker_models(self.hook)

    def assert_holds(self, path, model):
        if str(path).endswith((".weights.h5", ".weights.json")):
            loaded = models.Sequential([layers.Input((2,)), layers.Dense(1)])
            loaded.load_weights(path)
        else:
            loaded = saving_api.load_model(path, {"Interrupted": Interrupted})
        util.assert_same(loaded.get_weights(), model.get_weights())

    @parameterized.parameters(
        ("save_weights", "m.weights.h5", {}),
        ("save", "m.keras", {}),
        ("save", "m", {"zipped": False}),
    )
    def test_overlapping_saves(self, method, name, kwargs):
        path = self.folder / name

        def overtake():
            getattr(self.fast, method)(path, **kwargs)
            self.assert_holds(path, self.fast)

        self.hook.action = overtake
        getattr(self.slow, method)(path, **kwargs)
        self.assert_holds(path, self.slow)
        self.assertEqual(os.listdir(self.folder), [name])

    def test_failed_save_leaves_the_last_file(self):
        path = self.folder / "m.keras"
        self.fast.save(path)
        self.hook.action = lambda: 1 / 0
        with self.assertRaises(ZeroDivisionError):
            self.slow.save(path)
        self.assert_holds(path, self.fast)
        self.assertEqual(os.listdir(self.folder), ["m.keras"])

    def test_legacy_file_is_replaced_under_a_reader(self):
        path = self.folder / "m.h5"
        self.fast.save(path)
        with h5py.File(path, "r"):
            self.slow.save(path)
        self.assert_holds(path, self.slow)

    def test_shards(self):
        if "max_shard_size" not in inspect.getsource(saving_api):
            self.skipTest("This Keras writes no shards.")
        path = self.folder / "m.weights.json"
        self.fast.save_weights(path, max_shard_size=1)
        self.assert_holds(path, self.fast)

    def test_link_is_written_through(self):
        link, target = self.folder / "link.keras", self.folder / "m.keras"
        link.symlink_to(target)
        self.fast.save(link)
        self.assertTrue(link.is_symlink())
        self.assert_holds(target, self.fast)

    def test_another_worker_makes_the_folder_first(self):
        path = self.folder / "m.keras"
        checkpoint = callbacks.ModelCheckpoint(path)
        checkpoint.set_model(self.fast)
        with mock.patch.object(file_utils, "exists", return_value=False):
            checkpoint.on_epoch_end(0, {"val_loss": 1.0})
        self.assert_holds(path, self.fast)

    def test_one_process_writes_in_place(self):
        path = self.folder / "m.keras"
        path.touch()
        inode = path.stat().st_ino
        util.dense_model().save(path)
        self.assertEqual(path.stat().st_ino, inode)


if __name__ == "__main__":
    absltest.main()
