"""Tests backups whose writing is cut short, and those of different runs."""

import builtins
import errno
import json
import os
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import callbacks
from keras.src import layers
from keras.src import models
from keras.src import testing
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.backend.tensorflow.backups import resume_test_util as resume
from keras.src.backend.tensorflow.workers import (
    worker_threads_test_util as threads,
)


def setUpModule():
    util.split_cpu()


def begin(*folders, **kwargs):
    """A `BackupAndRestore` that has restored, on one worker for each folder."""
    backups = [callbacks.BackupAndRestore(str(f), **kwargs) for f in folders]
    for backup, model in zip(
        backups, threads.worker_models(count=len(folders))
    ):
        model.optimizer = None
        backup.set_model(model)
    threads.together(lambda backup: backup.on_train_begin(), backups)
    return backups


def end_epoch(backup, epoch):
    """Backs up weights that all equal the number of finished epochs."""
    model = backup.model
    model.set_weights([w * 0 + epoch + 1 for w in model.get_weights()])
    backup.on_epoch_end(epoch)


def files(folder):
    return {f: f.read_bytes() for f in folder.rglob("*") if f.is_file()}


class SideFile(models.Sequential):
    """Adds to Keras's file the path of another."""

    def save_weights(self, filepath, overwrite=True):
        super().save_weights(filepath, overwrite)
        self.midway()
        Path(f"{filepath}.side").write_text("side")
        with h5py.File(filepath, "a") as f:
            f.attrs["side"] = f"{filepath}.side"

    def load_weights(self, filepath):
        super().load_weights(filepath)
        with h5py.File(filepath) as f:
            np.testing.assert_equal(Path(f.attrs["side"]).read_text(), "side")

    def midway(self):
        pass


class OwnFormat(SideFile):
    def save_weights(self, filepath, overwrite=True):
        with open(filepath, "w") as f:
            self.midway()
            json.dump([w.tolist() for w in self.get_weights()], f)

    def load_weights(self, filepath):
        self.set_weights(
            [*map(np.array, json.loads(Path(filepath).read_text()))]
        )


def begin_with(kind, folder):
    backup = callbacks.BackupAndRestore(str(folder))
    backup.set_model(kind([layers.Input((2,)), layers.Dense(1)]))
    backup.model.optimizer = None
    backup.on_train_begin()
    return backup


class WholeBackupTest(testing.TestCase, parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.folder = Path(self.get_temp_dir())

    def epochs_of(self, backup):
        epochs, weights = (
            backup.model._initial_epoch,
            backup.model.get_weights(),
        )
        util.assert_same(weights, [w * 0 + epochs for w in weights])
        return epochs

    @parameterized.parameters("", "file://", "ram://")
    def test_killed_between_the_weights_and_the_metadata(self, scheme):
        if scheme == "ram://":
            threads.need_urls()
        (backup,) = begin(f"{scheme}{self.folder}")
        end_epoch(backup, 0)
        with mock.patch.object(json, "dumps", side_effect=resume.Interrupted):
            self.assertRaises(resume.Interrupted, end_epoch, backup, 1)
        self.assertEqual(self.epochs_of(*begin(backup.backup_dir)), 2)

    @parameterized.parameters(False, True)
    def test_killed_inside_the_weights(self, double):
        (backup,) = begin(self.folder, double_checkpoint=double)
        end_epoch(backup, 0)
        layer = type(backup.model.layers[0])
        with mock.patch.object(
            layer, "save_own_variables", side_effect=resume.Interrupted
        ):
            self.assertRaises(resume.Interrupted, end_epoch, backup, 1)
        (self.folder / ".staged-left").mkdir()
        self.assertEqual(self.epochs_of(*begin(self.folder)), 1)
        self.assertNotIn(".staged-left", os.listdir(self.folder))

    def two_backups(self):
        (backup,) = begin(self.folder, double_checkpoint=True)
        for epoch in range(2):
            end_epoch(backup, epoch)
        return self.folder / "latest.weights.h5"

    @parameterized.parameters(np.float32([2, 2]).tobytes(), b"vars")
    def test_changed_byte(self, place):
        path = self.two_backups()
        data = bytearray(path.read_bytes())
        data[data.index(place)] ^= 1
        path.write_bytes(data)
        self.assertEqual(self.epochs_of(*begin(self.folder)), 1)

    def test_weights_that_a_user_has_edited_are_whole(self):
        with h5py.File(self.two_backups(), "a") as f:
            f["layers/dense/vars/1"][0] = 7
        (backup,) = begin(self.folder)
        self.assertEqual(backup.model.get_weights()[1], [7])

    @parameterized.parameters(
        (builtins, "open", OSError(errno.EIO, "Input/output error")),
        (h5py, "File", OSError(errno.EIO, "Input/output error")),
        (h5py.Group, "visititems", RuntimeError("read failed, errno = 5")),
        (models.Model, "load_weights", OSError(errno.EIO, "Input/output")),
    )
    def test_read_error_changes_nothing(self, owner, name, error):
        self.two_backups()
        before, original, errors = files(self.folder), getattr(owner, name), []

        def fail_once(*args, **kwargs):
            if errors or (name == "open" and "latest" not in str(args[0])):
                return original(*args, **kwargs)
            errors.append(error)
            raise error

        with mock.patch.object(owner, name, fail_once):
            self.assertRaises(type(error), begin, self.folder)
        self.assertEqual(files(self.folder), before)

    @parameterized.parameters(('{"epoch": 7}', 7), (None, None), ("", 2))
    def test_metadata_that_a_user_has_set_holds(self, text, epoch):
        self.two_backups()
        path = self.folder / "training_metadata.json"
        path.unlink()
        if text is not None:
            path.write_text(text)
        self.assertEqual(begin(self.folder)[0].model._initial_epoch, epoch)

    def test_killed_while_the_backup_is_deleted(self):
        (backup,) = begin(self.folder)
        end_epoch(backup, 0)

        def remove(path, remove=os.remove):
            remove(path)
            raise resume.Interrupted

        with mock.patch.object(os, "remove", remove):
            self.assertRaises(resume.Interrupted, backup.on_train_end)
        self.assertEqual(self.epochs_of(*begin(self.folder)), 1)

    @parameterized.parameters(SideFile, OwnFormat)
    def test_override_gets_the_real_path_and_can_be_killed(self, kind):
        backup = begin_with(kind, self.folder)
        for epoch in range(2):
            end_epoch(backup, epoch)
        self.assertEmpty(list(self.folder.glob("*.bkp")))
        backup = begin_with(kind, self.folder)
        self.assertEqual(self.epochs_of(backup), 2)
        with mock.patch.object(kind, "midway", side_effect=resume.Interrupted):
            self.assertRaises(resume.Interrupted, end_epoch, backup, 2)
        self.assertEqual(self.epochs_of(begin_with(kind, self.folder)), 2)

    def test_backups_of_two_runs_are_refused(self):
        folders = self.folder / "a", self.folder / "b"
        for epoch, folder in enumerate(folders):
            end_epoch(*begin(folder), epoch)
        before = files(self.folder)
        with self.assertRaisesRegex(
            ValueError, r"\[0\] and .*\[1\].*different"
        ):
            begin(*folders)
        self.assertEqual(files(self.folder), before)

    def test_a_worker_that_is_behind_in_the_same_run_gets_no_warning(self):
        folders = self.folder / "a", self.folder / "b"
        for epoch in (0, 2):  # The run keeps its number when it is resumed.
            with resume.no_warning():
                chief, other = begin(*folders)
            end_epoch(chief, epoch)
            end_epoch(other, epoch + 1)
        with resume.no_warning():
            self.assertEqual([*map(self.epochs_of, begin(*folders))], [4, 4])

    @parameterized.parameters("aa", "ab")
    def test_workers_resume_from_the_chiefs_url(self, names):
        threads.need_urls()
        folders = [f"ram://{self.folder}/{name}" for name in names]
        running = begin(*folders, double_checkpoint=True)
        for epoch in range(2):
            threads.together(lambda b, e=epoch: end_epoch(b, e), running)
        with resume.no_warning():
            self.assertEqual([*map(self.epochs_of, begin(*folders))], [2, 2])


if __name__ == "__main__":
    absltest.main()
