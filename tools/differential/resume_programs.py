"""Programs with `BackupAndRestore` that are right on stock, users' subclasses among them."""

import csv
import datetime
import json
import pathlib
import random
import tempfile
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from keras import callbacks, layers, optimizers

_X = np.random.RandomState(0).randn(8, 4).astype("float32")
_Y = _X[:, :2] * 2


class _Interrupt(callbacks.Callback):
    def __init__(self, epoch):
        super().__init__()
        self.epoch = epoch

    def on_epoch_begin(self, epoch, logs=None):
        if epoch == self.epoch:
            raise InterruptedError


def _model(*middle, kind=keras.Sequential, **options):
    keras.utils.set_random_seed(1)
    model = kind([keras.Input((4,)), *middle, layers.Dense(2)])
    model.compile(optimizers.SGD(0.1, **options), "mse", run_eagerly=True)
    return model


def _fit(model, *used, epochs=3, shuffle=False, **options):
    try:
        model.fit(_X, _Y, 4, epochs, 0, list(used), shuffle=shuffle, **options)
    except InterruptedError:
        return "interrupted"
    return model.history.epoch, model.history.history, model.get_weights()


def _in_folder(program):
    def run():
        with tempfile.TemporaryDirectory() as folder:
            return program(pathlib.Path(folder))

    return run


def _backup(folder, kind=callbacks.BackupAndRestore, **options):
    return kind(str(folder / "backup"), **options)


def _stop(kind=callbacks.EarlyStopping):
    return kind("loss", min_delta=9, patience=1, restore_best_weights=True)


@_in_folder
def backed_up_fit_and_the_draws_after_it(folder):
    def stamp(_, logs):
        logs["time"] = datetime.date(2000, 1, 1)

    used = callbacks.LambdaCallback(on_train_batch_end=stamp), _backup(folder, save_freq=1)
    result = _fit(_model(layers.Dropout(0.5)), *used, mock.MagicMock(), shuffle=True)
    return result, random.random(), np.random.rand(), tf.random.uniform(())


@_in_folder
def resumed_with_callbacks_that_have_nothing_to_forget(folder):
    def fit(*first):
        used = [
            callbacks.CSVLogger(folder / "log.csv", append=True),
            callbacks.ModelCheckpoint(folder / "best.keras", "loss", save_best_only=True),
            callbacks.ReduceLROnPlateau("loss"),
            callbacks.EarlyStopping("loss", patience=9),
            _backup(folder),
            callbacks.SwapEMAWeights(),
        ]
        return _fit(_model(use_ema=True), *first, *used)

    results = fit(_Interrupt(2)), fit()
    best = keras.saving.load_model(folder / "best.keras").get_weights()
    return results, best, (folder / "log.csv").read_text()


@_in_folder
def second_phase_after_an_early_stop(folder):
    model, used = _model(), (_backup(folder, delete_checkpoint=False), _stop())
    return [_fit(model, *used, epochs=9, shuffle=True) for _ in range(2)]


@_in_folder
def next_days_data_after_a_kept_backup(folder):
    for epochs, scale in (2, 1), (5, 9):
        model, path = _model(), folder / "best.keras"
        used = [
            callbacks.ModelCheckpoint(path, "loss", save_best_only=True),
            callbacks.ReduceLROnPlateau("loss", patience=1),
            callbacks.EarlyStopping("loss", patience=2, restore_best_weights=True),
            _backup(folder, delete_checkpoint=False),
        ]
        model.fit(_X, _Y * scale, 4, epochs, 0, used, shuffle=False)
    return model.history.history, model.get_weights(), keras.saving.load_model(path).get_weights()


@_in_folder
def two_phases_with_one_backup_folder(folder):
    for interrupt in [_Interrupt(4)], []:
        model = _model()
        first = _fit(model, _backup(folder), epochs=2)
        second = _fit(model, *interrupt, _backup(folder), epochs=6, initial_epoch=2)
    return first, second


@_in_folder
def compiled_fit_on_a_shuffled_dataset_with_backups(folder):
    data = tf.data.Dataset.from_tensor_slices((_X, _Y)).shuffle(1000, seed=1).batch(3)
    model = _model()
    model.compile("sgd", "mse", steps_per_execution=2)
    used = [_backup(folder, save_freq=3)]
    model.fit(data.repeat(), epochs=2, steps_per_epoch=4, callbacks=used, shuffle=False, verbose=0)
    return model.history.history, model.get_weights()


@_in_folder
def other_fit_after_an_interrupted_one(folder):
    model = _model()
    return _fit(model, _Interrupt(2), _backup(folder), initial_epoch=2), _fit(model)


@_in_folder
def backup_on_demand(folder):
    backup = _backup(folder)
    _fit(_model(), _Interrupt(1), backup, _stop())
    backup.on_epoch_end(1)
    return _fit(_model(), _backup(folder))


@_in_folder
def backup_subclass_that_adds_to_the_metadata(folder):
    path, notes = folder / "backup" / "training_metadata.json", []

    class Noting(callbacks.BackupAndRestore):
        def on_epoch_end(self, epoch, logs=None):
            super().on_epoch_end(epoch, logs)
            path.write_text(json.dumps({**json.loads(path.read_text()), "note": epoch}))

        def on_train_begin(self, logs=None):
            super().on_train_begin(logs)
            notes.append(path.exists() and json.loads(path.read_text()))

    def fit(*used):
        return _fit(_model(), _backup(folder, Noting), *used)

    fit(callbacks.ReduceLROnPlateau("loss"), _Interrupt(2))
    result = fit(callbacks.ReduceLROnPlateau("loss"))
    return result, notes


@_in_folder
def backup_subclass_that_does_not_restore(folder):
    class Fresh(callbacks.BackupAndRestore):
        def on_train_begin(self, logs=None):
            pass

    _fit(_model(layers.Dropout(0.5)), _Interrupt(2), _backup(folder, save_freq=3))
    return _fit(_model(layers.Dropout(0.5)), _backup(folder, Fresh, save_freq=3))


@_in_folder
def callback_that_copies_the_backup(folder):
    seen = []

    def copy(*_):
        seen.append((folder / "backup" / "training_metadata.json").read_text())

    copier = callbacks.LambdaCallback(on_epoch_end=copy)
    return _fit(_model(), _backup(folder), copier, _stop()), seen


@_in_folder
def callback_that_leaves_once_the_backup_is_made(folder):
    def leave(*_):
        raise InterruptedError

    _fit(_model(), _backup(folder), callbacks.LambdaCallback(on_epoch_end=leave), _stop())
    return (folder / "backup" / "training_metadata.json").read_text()


@_in_folder
def subclasses_with_their_own_kind_of_state(folder):
    class Bare(callbacks.EarlyStopping):
        def __init__(self):
            callbacks.Callback.__init__(self)

        def on_train_begin(self, logs=None):
            pass

        on_epoch_end = on_train_end = lambda *_: None

    class Steps(callbacks.CSVLogger):
        def on_train_begin(self, logs=None):
            super().on_train_begin(logs)
            self.writer = csv.writer(self.csv_file)

        def on_epoch_end(self, epoch, logs=None):
            self.writer.writerow([epoch])
            self.csv_file.flush()

    for first in [_Interrupt(2)], []:
        checkpoint = callbacks.ModelCheckpoint(folder / "last.keras")
        checkpoint.monitor_op = lambda new, old: new["loss"] < old["loss"]
        log = Steps(folder / "log.csv", append=True)
        result = _fit(_model(), *first, Bare(), checkpoint, log, _backup(folder))
    return result, (folder / "log.csv").read_text()


@_in_folder
def threshold_that_protects_the_best_model(folder):
    def fit(*first, **options):
        path = folder / "best.keras"
        best = callbacks.ModelCheckpoint(path, "loss", save_best_only=True, **options)
        _fit(_model(), *first, best, _backup(folder))
        return keras.saving.load_model(path).get_weights()

    return fit(_Interrupt(1)), fit(initial_value_threshold=0.0)


@_in_folder
def damaged_backup_in_a_format_of_ones_own(folder):
    class Own(keras.Sequential):
        def save_weights(self, filepath, overwrite=True):
            pathlib.Path(filepath).write_text(json.dumps([w.tolist() for w in self.get_weights()]))

        def load_weights(self, filepath):
            text = pathlib.Path(filepath).read_text()
            if not text:
                raise OSError("It is empty.")
            self.set_weights([np.array(w) for w in json.loads(text)])

    def fit(*first):
        return _fit(_model(kind=Own), *first, _backup(folder, double_checkpoint=True))

    fit(_Interrupt(2))
    (folder / "backup" / "latest.weights.h5").write_text("")
    return fit()
