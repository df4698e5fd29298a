"""Tests that a save which fails, or is killed, leaves the earlier files."""

import contextlib
import errno
import fcntl
import inspect
import itertools
import os
import resource
import signal
import socket
import tempfile
import threading
from pathlib import Path
from unittest import mock

from absl.testing import absltest
from absl.testing import parameterized

from keras.src import callbacks
from keras.src import layers
from keras.src import models
from keras.src import testing
from keras.src.legacy.saving import legacy_h5_format
from keras.src.saving import file_editor
from keras.src.saving import saving_api
from keras.src.saving import saving_lib
from keras.src.utils import file_utils

NOBODY = 65534


def checkpoint(model, path):
    callback = callbacks.ModelCheckpoint(path)
    callback.set_model(model)
    callback.on_epoch_end(0, {"val_loss": 1.0})


SAVES = {
    "m.keras": models.Model.save,
    "m.h5": models.Model.save,
    "m.weights.h5": models.Model.save_weights,
    "best.keras": checkpoint,
    "unzipped": lambda model, path: model.save(path, zipped=False),
}
if "max_shard_size" in inspect.getsource(saving_api):
    SAVES["m.weights.json"] = lambda model, path: model.save_weights(
        path, max_shard_size=5000 / 2**30
    )


def filled(value, width=32):
    dense = [layers.Dense(width, name=name) for name in "abc"]
    model = models.Sequential([layers.Input((width,)), *dense])
    model.set_weights([w * 0 + value for w in model.get_weights()])
    return model


def values_in(path):
    if ".weights" in path.name:
        model = filled(0)
        model.load_weights(path)
    else:
        model = saving_api.load_model(path, compile=False)
    return {value for w in model.get_weights() for value in w.flat}


def files(folder):
    return {f: f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def in_child(action):
    """Returns the exit code of a process that calls `action`."""
    child = os.fork()
    if not child:
        try:
            signal.alarm(300)
            action()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@contextlib.contextmanager
def unprivileged(folder):
    """Permissions do not bind the superuser."""
    if os.geteuid():
        yield
        return
    for path in [folder, *folder.rglob("*")]:
        os.chown(path, NOBODY, -1)
    # `TMPDIR` may be the superuser's own.
    with tempfile.TemporaryDirectory() as scratch:
        os.chown(scratch, NOBODY, -1)
        os.seteuid(NOBODY)
        try:
            with mock.patch.object(tempfile, "tempdir", scratch):
                yield
        finally:
            os.seteuid(0)


class WholeFilesTest(testing.TestCase, parameterized.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.old, cls.new = filled(1), filled(2)

    def setUp(self):
        super().setUp()
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def saved(self, name="m.keras"):
        path = self.folder / name
        SAVES[name](self.old, path)
        return path

    def kill_a_save(self, path):
        def save():
            layers.Dense.save_own_variables = die
            layers.Dense.non_trainable_weights = property(die)  # For `.h5`.
            SAVES[path.name](self.new, path)

        self.assertEqual(in_child(save), -signal.SIGKILL)

    @parameterized.parameters(*SAVES)
    def test_killed(self, name):
        path = self.saved(name)
        before = files(self.folder)
        self.kill_a_save(path)
        self.assertEqual(values_in(path), {1})
        SAVES[name](self.new, path)
        self.assertEqual(values_in(path), {2})
        self.assertEqual(files(self.folder).keys(), before.keys())
        self.assertEmpty(list(self.folder.rglob(".*")))

    @parameterized.parameters(*SAVES)
    def test_out_of_space(self, name):
        path = self.saved(name)

        def save():
            resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
            SAVES[name](self.new, path)

        self.assertNotEqual(in_child(save), 0)
        self.assertEqual(values_in(path), {1})

    @parameterized.parameters("m", "modèle")
    def test_killed_between_shards(self, stem):
        name = "m.weights.json"
        if name not in SAVES:
            self.skipTest("This Keras writes no shards.")
        path = self.folder / f"{stem}.weights.json"
        SAVES[name](self.old, path)
        names = set(os.listdir(self.folder))

        def save(model, renames):
            turns = iter([os.replace] * renames + [die])
            os.replace = lambda *paths: next(turns)(*paths)
            SAVES[name](model, path)

        for renames in itertools.count():
            model = filled(10 + renames)
            code = in_child(lambda m=model, r=renames: save(m, r))
            self.assertEqual(values_in(path), {10 + renames if renames else 1})
            if code != -signal.SIGKILL:
                break
        self.assertEqual((code, renames), (0, len(names) + 1))
        self.assertEqual(set(os.listdir(self.folder)), names)

    def test_killed_as_one_shard_replaces_several(self):
        name = "m.weights.json"
        if name not in SAVES:
            self.skipTest("This Keras writes no shards.")

        def save(renames):
            turns = iter([os.replace] * renames + [die])
            os.replace = lambda *paths: next(turns)(*paths)
            filled(2).save_weights(path, max_shard_size=1)

        for renames in itertools.count():
            path = self.saved(name)
            code = in_child(lambda r=renames: save(r))
            self.assertEqual(values_in(path), {2 if renames else 1})
            if code != -signal.SIGKILL:
                break
        self.assertEqual((code, renames), (0, 3))

    def test_fewer_shards_remove_the_links_of_a_killed_save(self):
        name = "m.weights.json"
        if name not in SAVES:
            self.skipTest("This Keras writes no shards.")
        path, other = self.saved(name), self.folder / f"m_{name}"
        SAVES[name](self.old, other)

        def save(path):
            turns = iter([os.replace, die])
            os.replace = lambda *paths: next(turns)(*paths)
            SAVES[name](self.new, path)

        for each in path, other:
            self.assertEqual(in_child(lambda p=each: save(p)), -signal.SIGKILL)
        self.assertNotEmpty(list(self.folder.glob(".m_0*")))
        self.old.save_weights(path, max_shard_size=1)
        self.assertEmpty(list(self.folder.glob(".m_0*")))
        self.assertEqual((values_in(path), values_in(other)), ({1}, {2}))

    @parameterized.parameters(1, 5000 / 2**30)
    def test_shards_whose_names_are_too_long_for_a_link(self, size):
        if "m.weights.json" not in SAVES:
            self.skipTest("This Keras writes no shards.")
        path = self.folder / f"{'m' * 230}.weights.json"
        for model in self.old, self.new:
            model.save_weights(path, max_shard_size=size)
        self.assertEqual(values_in(path), {2})

    def test_file_editor(self):
        path = self.saved("m.weights.h5")
        editor = file_editor.KerasFileEditor(str(path))
        with mock.patch.object(
            saving_lib.H5IOStore, "make", side_effect=KeyError
        ):
            self.assertRaises(KeyError, editor.save, path)
        self.assertEqual(values_in(path), {1})

    def test_failed_save_to_a_url(self):
        url = f"ram://{self.folder.name}/m.weights.h5"
        with mock.patch.object(
            layers.Dense, "save_own_variables", side_effect=KeyError
        ):
            self.assertRaises(KeyError, self.new.save_weights, url)
        self.assertFalse(file_utils.exists(url))

    def test_stage_of_another_host_on_a_network_stays(self):
        path = self.saved()
        with mock.patch.object(socket, "gethostname", return_value="other"):
            self.kill_a_save(path)
        with mock.patch.object(os, "major", return_value=0):  # As for NFS.
            self.new.save(path)
        self.assertLen(list(self.folder.glob(".staged-*")), 1)

    @parameterized.parameters(*SAVES)
    def test_synced_before_and_after_the_rename(self, name):
        path, events = self.saved(name), []

        def replace(source, target, replace=os.replace):
            self.assertIn(os.stat(source).st_ino, events)
            replace(source, target)
            events.append("rename")

        with mock.patch.multiple(
            os,
            replace=replace,
            fsync=lambda handle: events.append(os.fstat(handle).st_ino),
        ):
            SAVES[name](self.new, path)
        last = events[::-1].index("rename")
        folder = path if path.is_dir() else self.folder
        self.assertIn(folder.stat().st_ino, events[len(events) - last :])

    def test_error_in_syncing_raises(self):
        path = self.saved()
        with mock.patch.object(os, "fsync", side_effect=OSError(errno.EIO, "")):
            self.assertRaises(OSError, self.new.save, path)
        self.assertEqual(values_in(path), {1})

    @parameterized.parameters(*SAVES)
    def test_read_only_file_raises(self, name):
        path = self.saved(name)
        before = files(self.folder)
        max(before).chmod(0o444)
        with unprivileged(self.folder):
            self.assertRaises(PermissionError, SAVES[name], self.new, path)
        self.assertEqual(files(self.folder), before)

    @parameterized.parameters(8, 64)
    def test_writable_file_in_a_read_only_folder(self, width):
        path, model = self.saved(), filled(2, width)
        self.folder.chmod(0o555)
        with unprivileged(self.folder):
            model.save(path)
            self.assertRaises(
                PermissionError, checkpoint, model, f"{path}.keras"
            )
        self.assertEqual(values_in(path), {2})

    def test_hard_link_is_written_through_if_there_is_room(self):
        path, link = self.saved(), self.folder / "link.keras"
        os.link(path, link)
        full = OSError(errno.ENOSPC, "")
        with mock.patch.object(
            os, "posix_fallocate", side_effect=full, create=True
        ):
            self.assertRaises(OSError, filled(3, 64).save, path)
        self.assertEqual(values_in(path), {1})
        self.new.save(path)
        self.assertEqual(values_in(link), {2})

    def test_pipe(self):
        pipe, copy = self.folder / "pipe.keras", self.folder / "m.keras"
        os.mkfifo(pipe)
        reader = threading.Thread(
            target=lambda: copy.write_bytes(pipe.read_bytes()), daemon=True
        )
        reader.start()
        self.new.save(pipe)
        reader.join(300)
        self.assertTrue(pipe.is_fifo())
        self.assertEqual(values_in(copy), {2})

    @parameterized.parameters("m.keras", "m.h5", "m.weights.h5")
    def test_temporary_file_is_read_through_its_handle(self, name):
        with tempfile.NamedTemporaryFile(suffix=name) as file:
            for value, model in (1, self.old), (2, self.new):
                SAVES[name](model, file.name)
                file.seek(0)
                (self.folder / name).write_bytes(file.read())
                self.assertEqual(values_in(self.folder / name), {value})

    def test_empty_file_is_filled_for_whoever_has_it_open(self):
        path = self.folder / "m.keras"
        path.touch()
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # As the command `flock` does.
            self.new.save(path)
            self.assertEqual(file.read(), path.read_bytes())

    def test_cloud_path_is_not_saved_to_its_cache(self):
        url = f"ram://{self.folder.name}/m.keras"
        cache = self.folder / "m.keras"

        class CloudPath(os.PathLike):
            def __str__(self):
                return url

            def __fspath__(self):
                return str(cache)

        self.new.save(CloudPath())
        self.assertTrue(file_utils.exists(url))
        self.assertFalse(cache.exists())

    def test_link_among_the_assets(self):
        words = self.folder / "words"
        words.mkdir()

        class Linking(layers.Identity):
            def save_assets(self, folder):
                os.symlink(words, f"{folder}/words")

        model = models.Sequential([layers.Input((1,)), Linking()])
        model.save(self.folder / "m", zipped=False)
        (link,) = self.folder.glob("m/assets/*/*/words")
        self.assertEqual(link.readlink(), words)

    def test_refusal_to_overwrite(self):
        path = self.saved("m.h5")
        with mock.patch("builtins.input", return_value="n"):
            legacy_h5_format.save_model_to_hdf5(self.new, path, overwrite=False)
        self.assertEqual(values_in(path), {1})

    def test_owner_and_permissions(self):
        path, plain = self.saved(), self.folder / "plain"
        plain.touch()
        self.assertEqual(path.stat().st_mode, plain.stat().st_mode)
        owner = os.geteuid() or NOBODY
        os.chown(path, owner, -1)
        os.utime(path, (0, 0))
        path.chmod(0o640)
        self.new.save(path)
        found = path.stat()
        self.assertEqual((found.st_uid, found.st_mode & 0o777), (owner, 0o640))
        self.assertGreater(found.st_mtime, 0)

    def test_other_files_in_a_folder_stay(self):
        path = self.saved("unzipped")
        (path / "notes").write_text("mine")
        self.new.save(f"{path}/", zipped=False)
        self.assertEqual(values_in(path), {2})
        self.assertEqual((path / "notes").read_text(), "mine")

    def test_bad_paths_raise_as_before(self):
        path = self.folder / "unmounted" / "m.keras"
        self.assertRaises(FileNotFoundError, self.new.save, path)
        path = self.folder / "best.keras"
        with self.assertRaisesRegex(ValueError, f"filepath={path}$"):
            self.new.save(path, zipped=False)
        path.mkdir()
        with self.assertRaisesRegex(OSError, "non-directory"):
            checkpoint(self.new, path)
        self.assertEqual(list(self.folder.rglob("*")), [path])


if __name__ == "__main__":
    absltest.main()
