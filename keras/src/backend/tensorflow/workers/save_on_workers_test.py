"""Tests saves by two workers, one of which overtakes the other."""

import inspect
import os
import re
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

    @parameterized.parameters("file://", "mount")
    def test_local_file_that_keras_takes_for_remote_is_renamed(self, kind):
        path = self.folder / "m.keras"
        self.slow.save(path)
        before = path.read_bytes()
        with open(path, "rb") as reader:
            if kind == "mount":  # As Keras takes what lies under `/gcs`.
                remote = re.compile(re.escape(str(self.folder))).match
                with mock.patch.object(
                    file_utils, "is_remote_path", lambda p: remote(str(p))
                ):
                    self.fast.save(str(path))
            else:
                self.fast.save(f"file://{path}")
            self.assertEqual(reader.read(), before)
        self.assert_holds(path, self.fast)

    @parameterized.parameters(
        ("save", "m.keras"), ("save_weights", "m.weights.h5")
    )
    def test_only_the_chief_writes_to_a_url(self, method, name):
        url = f"ram://{self.folder.name}/{name}"
        getattr(self.fast, method)(url)
        self.assertFalse(file_utils.exists(url))
        getattr(self.slow, method)(url)
        file_utils.copy(url, str(self.folder / name))
        self.assert_holds(self.folder / name, self.slow)

    @parameterized.parameters(0o600, 0o664)
    def test_mode_is_kept(self, mode):
        path = self.folder / "m.keras"
        path.touch()
        path.chmod(mode)
        self.fast.save(path)
        self.assertEqual(path.stat().st_mode & 0o777, mode)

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


if __name__ == "__main__":
    absltest.main()
