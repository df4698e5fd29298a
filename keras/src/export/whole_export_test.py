"""Tests that an export which runs out of space leaves the earlier one."""

import contextlib
import os
import resource
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf
from absl.testing import absltest

from keras.src import export
from keras.src import layers
from keras.src import models
from keras.src import testing

X = np.ones((1, 2), "float32")


def filled(value):
    model = models.Sequential([layers.Input((2,)), layers.Dense(1)])
    model.set_weights([w * 0 + value for w in model.get_weights()])
    model(X)
    return model


def files(folder):
    return {f: f.read_bytes() for f in folder.rglob("*") if f.is_file()}


@contextlib.contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def short_of_room(owner, name, size):
    """Limits the size of the files that one function writes."""
    limited = room_for(size)(getattr(owner, name))
    return mock.patch.object(owner, name, limited)


class WholeExportTest(testing.TestCase):
    def test_saved_model(self):
        folder = Path(self.get_temp_dir())
        path, graph = folder / "model", folder / "model" / "saved_model.pb"
        filled(1).export(path, verbose=False)
        os.link(graph, folder / "snapshot")
        before = files(folder)
        full = short_of_room(tf.saved_model, "save", len(before[graph]) // 2)
        with full, self.assertRaises(tf.errors.OpError):
            filled(2).export(path, verbose=False)
        self.assertEqual(files(folder), before)
        filled(3).export(path, verbose=False)
        loaded = tf.saved_model.load(path)
        self.assertEqual(loaded.serve(X), 9)
        self.assertEqual(files(folder).keys(), before.keys())
        self.assertEqual((folder / "snapshot").read_bytes(), before[graph])

    def test_litert(self):
        if not hasattr(export, "LiteRTExporter"):
            self.skipTest("This Keras has no export to LiteRT.")
        path = Path(self.get_temp_dir(), "model.tflite")
        path.write_bytes(b"earlier")
        # The conversion writes larger files than its result.
        with mock.patch.object(
            export.LiteRTExporter, "_convert_to_tflite", return_value=b"x" * 99
        ):
            exporter = export.LiteRTExporter(filled(1))
            with self.assertRaises(OSError), room_for(50):
                exporter.export(str(path))
            self.assertEqual(path.read_bytes(), b"earlier")
            exporter.export(str(path))
        self.assertEqual(files(path.parent), {path: b"x" * 99})


if __name__ == "__main__":
    absltest.main()
