"""Tests `CSVLogger` and `TensorBoard` on two workers."""

import os
from pathlib import Path

from absl.testing import absltest
from absl.testing import parameterized

from keras.src import callbacks
from keras.src import testing
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.backend.tensorflow.workers import (
    worker_threads_test_util as threads,
)
from keras.src.utils import file_utils


def setUpModule():
    util.split_cpu()


def log(paths, epochs, append):
    """Logs the epochs, as many workers as there are paths."""
    loggers = [callbacks.CSVLogger(path, append=append) for path in paths]
    for logger, model in zip(loggers, threads.worker_models()):
        logger.set_model(model)
        logger.on_train_begin()
    for epoch in epochs:
        for logger in loggers:
            logger.on_epoch_end(epoch, {"val_loss": epoch / 2})
    for logger in loggers:
        logger.on_train_end()


class LogOnWorkersTest(testing.TestCase, parameterized.TestCase):
    @parameterized.parameters("aa", "ab", "a")
    def test_each_row_is_appended_once(self, names):
        folder = Path(self.get_temp_dir())
        paths = [folder / name for name in names]
        log(paths, [0, 1], append=True)
        log(paths, [2], append=True)
        self.assertEqual(set(folder.iterdir()), set(paths))
        for path in paths:
            self.assertEqual(
                path.read_bytes(),
                b"epoch,val_loss\r\n0,0.0\r\n1,0.5\r\n2,1.0\r\n",
            )

    def test_without_append_the_log_starts_anew(self):
        path = Path(self.get_temp_dir(), "log.csv")
        log([path, path], [0, 1], append=False)
        log([path, path], [2], append=False)
        self.assertEqual(path.read_bytes(), b"epoch,val_loss\r\n2,1.0\r\n")

    def test_file_url_is_never_seen_empty(self):
        path = Path(self.get_temp_dir(), "log.csv")
        log([f"file://{path}"] * 2, [0], append=True)
        with open(path, "rb") as reader:
            log([f"file://{path}"] * 2, [1], append=True)
            # What another worker has opened is not truncated under it.
            self.assertEqual(reader.read(), b"epoch,val_loss\r\n0,0.0\r\n")
        self.assertEndsWith(path.read_text(), "loss\n0,0.0\n1,0.5\n")

    def test_only_the_chief_writes_to_a_url(self):
        threads.need_urls()
        chief, other = (f"ram://{self.id()}/{name}.csv" for name in "ab")
        log([chief, other], [0], append=True)
        log([chief, chief], [1], append=True)
        self.assertFalse(file_utils.exists(other))
        with file_utils.File(chief, "rb") as f:
            self.assertEqual(f.read(), b"epoch,val_loss\r\n0,0.0\r\n1,0.5\r\n")

    def test_pipe_is_written_to_and_not_replaced(self):
        path = Path(self.get_temp_dir(), "pipe")
        os.mkfifo(path)
        reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self.addCleanup(os.close, reader)
        log([path], [0], append=False)
        self.assertTrue(path.is_fifo())
        self.assertEqual(os.read(reader, 99), b"epoch,val_loss\r\n0,0.0\r\n")

    def test_each_tensorboard_run_has_one_writer(self):
        folder = Path(self.get_temp_dir())
        for model in threads.worker_models():
            board = callbacks.TensorBoard(folder)
            board.set_model(model)
            board.on_train_begin()
            board.on_train_end()
        runs = {f.parent for f in folder.rglob("events.*")}
        self.assertEqual(runs, {folder / "train", folder / "worker_1/train"})


if __name__ == "__main__":
    absltest.main()
