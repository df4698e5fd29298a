"""Tests what workers restore when their backups differ."""

import threading
from pathlib import Path
from unittest import mock

from absl.testing import absltest
from absl.testing import parameterized

from keras.src import callbacks
from keras.src import testing
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.backend.tensorflow.workers import group
from keras.src.backend.tensorflow.workers import (
    worker_threads_test_util as threads,
)
from keras.src.utils import file_utils


def setUpModule():
    util.split_cpu()


def backups(folders, **kwargs):
    result = [callbacks.BackupAndRestore(str(f), **kwargs) for f in folders]
    for backup, model in zip(result, threads.worker_models(count=len(result))):
        model.optimizer = None
        backup.set_model(model)
    return result


def end_epoch(backup, epoch):
    """Backs up weights that all equal the number of finished epochs."""
    model = backup.model
    model.set_weights([w * 0 + epoch + 1 for w in model.get_weights()])
    backup.on_epoch_end(epoch)


def truncate(folder):
    path = folder / "latest.weights.h5"
    path.write_bytes(path.read_bytes()[:-100])


class BackupOnWorkersTest(testing.TestCase, parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.folder = Path(self.get_temp_dir())

    def assert_resume_after(self, epochs, folders):
        restarted = backups(folders)
        threads.together(lambda backup: backup.on_train_begin(), restarted)
        for backup in restarted:
            self.assertEqual(backup.model._initial_epoch, epochs)
            weights = backup.model.get_weights()
            util.assert_same(weights, [w * 0 + epochs for w in weights])

    @parameterized.parameters(("ab", 0), ("ab", 1), ("aab", 2))
    def test_one_worker_got_further(self, names, ahead):
        folders = [self.folder / name for name in names]
        running = backups(folders)
        for backup in running:
            end_epoch(backup, 0)
        end_epoch(running[ahead], 1)
        self.assert_resume_after(2, folders)

    def test_one_worker_has_no_backup(self):
        folders = [self.folder / "a", self.folder / "b"]
        end_epoch(backups(folders)[1], 0)
        with self.assertWarnsRegex(UserWarning, r"Workers \[0\].*another run"):
            self.assert_resume_after(1, folders)

    @parameterized.parameters(0, 1)
    def test_truncated_backup_is_not_copied_over_a_whole_one(self, damaged):
        folders = [self.folder / "a", self.folder / "b"]
        running = backups(folders)
        for backup in running:
            end_epoch(backup, 0)
        end_epoch(running[damaged], 1)
        truncate(folders[damaged])
        self.assert_resume_after(1, folders)

    def test_all_raise_and_nothing_changes_without_a_whole_backup(self):
        folders = [self.folder / "a", self.folder / "b"]
        end_epoch(backups(folders)[0], 0)
        truncate(folders[0])

        def begin(backup):
            with self.assertRaisesRegex(OSError, "no whole one"):
                backup.on_train_begin()

        threads.together(begin, backups(folders))
        self.assertFalse(folders[1].exists())

    def test_damaged_copy_replaces_nothing(self):
        folders = [self.folder / "a", self.folder / "b"]
        running = backups(folders)
        for epoch, backup in enumerate(running):
            end_epoch(backup, epoch)
        weights = folders[0] / "latest.weights.h5"
        before = weights.read_bytes()
        exchange = group.WorkerGroup.exchange

        def garbled(*args):
            found = exchange(*args)
            return [v[::-1] if isinstance(v, bytes) else v for v in found]

        def begin(backup):
            with self.assertRaisesRegex(OSError, "No file was replaced"):
                backup.on_train_begin()

        with mock.patch.object(group.WorkerGroup, "exchange", garbled):
            threads.together(begin, backups(folders))
        self.assertEqual(weights.read_bytes(), before)

    @parameterized.parameters("", "file://")
    def test_folder_that_only_seems_to_exist(self, scheme):
        running = backups([f"{scheme}{self.folder}/gone"] * 2)
        with mock.patch.object(file_utils, "exists", return_value=True):
            threads.together(lambda backup: backup.on_train_end(), running)
        self.assertEmpty(list(self.folder.iterdir()))

    def test_one_worker_was_killed_between_its_two_files(self):
        folders = [self.folder / "a", self.folder / "b"]
        running = backups(folders)
        for backup in running:
            end_epoch(backup, 0)
        running[1].model.set_weights(
            [w * 2 for w in running[1].model.get_weights()]
        )
        running[1].model.save_weights(folders[1] / "latest.weights.h5")
        self.assert_resume_after(1, folders)

    def test_corrupt_shared_backup_falls_back(self):
        folders = [self.folder] * 2
        running = backups(folders, double_checkpoint=True)
        for epoch in range(2):
            threads.together(lambda b, e=epoch: end_epoch(b, e), running)
        (self.folder / "latest.weights.h5").write_text("cut short")
        self.assert_resume_after(1, folders)

    def test_backup_is_deleted_only_once_all_have_finished(self):
        folder = self.folder / "backup"
        first, second = backups([folder] * 2)
        end_epoch(first, 0)
        ending = threading.Thread(target=first.on_train_end)
        ending.start()
        ending.join(0.2)
        kept = folder.exists()
        second.on_train_end()
        ending.join()
        self.assertTrue(kept)
        self.assertFalse(folder.exists())


if __name__ == "__main__":
    absltest.main()
