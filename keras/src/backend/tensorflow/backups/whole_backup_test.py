"""Tests backups whose writing is cut short, and those of different runs."""

import json
import os
from pathlib import Path
from unittest import mock

from absl.testing import absltest
from absl.testing import parameterized

from keras.src import callbacks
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
