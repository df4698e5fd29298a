"""Tests that callbacks and random layers resume as if nothing had happened."""

import csv
import pickle
import random
import shutil
from pathlib import Path
from unittest import mock

import ml_dtypes
import numpy as np
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import callbacks
from keras.src import layers
from keras.src import models
from keras.src import optimizers
from keras.src import random as keras_random
from keras.src import testing
from keras.src.backend.common import global_state
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.backend.tensorflow.backups import resume_test_util as resume
from keras.src.backend.tensorflow.workers import (
    worker_threads_test_util as threads,
)

SCORES = [0.5, 0.9, 0.6, 0.55, 0.7, 0.4, 0.3, 0.95]


def setUpModule():
    util.split_cpu()


class Counter(models.Model):
    """Each step adds the learning rate to its one weight."""

    def __init__(self):
        super().__init__()
        self.total = self.add_weight(shape=(), initializer="zeros")
        self.built = True
        self.compile(optimizers.SGD(1.0), run_eagerly=True)
        self.optimizer.build(self.weights)

    def train_step(self, data):
        self.total.assign_add(self.optimizer.learning_rate)
        return {"total": self.total.value * 1}

    def fit_with(self, *used, epochs=8, **kwargs):
        used = [Score(), *used]
        x = np.zeros((1, 1))
        return self.fit(x, epochs=epochs, callbacks=used, verbose=0, **kwargs)


class Score(callbacks.Callback):
    def on_epoch_end(self, epoch, logs):
        logs["score"] = SCORES[epoch]


class Holder(callbacks.Callback):
    def __init__(self, state=None):
        super().__init__()
        self.state = state

    def get_backup_state(self):
        return self.state

    def set_backup_state(self, state):
        self.state = state


class Noise(layers.Layer):
    def call(self, x):
        return x + keras_random.normal(())


def best_of(path):
    model = Counter()
    model.load_weights(path)
    return float(model.total.numpy())


def checkpoint(path, monitor="score", **kwargs):
    return callbacks.ModelCheckpoint(
        path,
        monitor,
        mode="max",
        save_best_only=True,
        save_weights_only=True,
        **kwargs,
    )


def epochs_in(path):
    return [row.split(",")[0] for row in path.read_text().splitlines()]


class RunStateTest(testing.TestCase, parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.folder = Path(self.get_temp_dir())

    def backup(self, **kwargs):
        return callbacks.BackupAndRestore(str(self.folder / "backup"), **kwargs)

    def interrupted(self, epoch, *used, **options):
        with self.assertRaises(resume.Interrupted):
            Counter().fit_with(resume.Interrupt((epoch, 0)), *used, **options)

    def assert_as_unbroken(self, run, *moments):
        expected = resume.resumed(run)
        shutil.rmtree(self.folder)
        self.folder.mkdir()
        with resume.no_warning():
            util.assert_same(resume.resumed(run, *moments), expected, 0)
        return expected

    @parameterized.parameters(
        (0, False, "epoch", [(3, 0)]),
        (2, True, "epoch", [(1, 0), (4, 0), "end"]),
        (4, True, "epoch", [(2, 0), (5, 0)]),
        (0, True, 3, [(2, 0)]),
    )
    def test_keras_callbacks(self, place, append, save_freq, moments):
        best, log = self.folder / "best.weights.h5", self.folder / "log.csv"

        def run(interrupt):
            used = [
                checkpoint(best),
                callbacks.ReduceLROnPlateau(
                    "score", 0.5, patience=2, mode="max", cooldown=1
                ),
                callbacks.EarlyStopping(
                    "score", patience=5, mode="max", restore_best_weights=True
                ),
                callbacks.CSVLogger(log, append=append),
            ]
            used.insert(place, self.backup(save_freq=save_freq))
            model = Counter()
            model.fit_with(interrupt, *used)
            rate = float(model.optimizer.learning_rate.numpy())
            return model.get_weights(), best_of(best), rate, log.read_text()

        weights, best_total, rate, _ = self.assert_as_unbroken(run, *moments)
        self.assertEqual((weights, best_total, rate), ([2], 2, 0.25))
        self.assertEqual(epochs_in(log), ["epoch", *"0123456"])

    @parameterized.parameters(1, 2)
    def test_random_layers_and_statistics(self, replicas):
        def run(interrupt):
            # As in a new process: older `set_random_seed`s leave it alone.
            global_state.set_global_attribute("global_seed_generator", None)
            strategy = util.mirrored(2) if replicas > 1 else util.one_device()
            with strategy.scope():
                norm = layers.BatchNormalization(momentum=0.5)
                more = [Noise()] if replicas == 1 else []
                model = util.dense_model(
                    layers.Dropout(0.5, seed=1), norm, *more
                )
                model.compile("sgd", "mse")
            used = [interrupt, self.backup()]
            util.fit(model, *util.arrays(8), 8, epochs=3, callbacks=used)
            means = getattr(norm.moving_mean.value, "values", ())
            draws = random.random(), np.random.rand()
            return model.get_weights(), [m.numpy() for m in means], draws

        self.assert_as_unbroken(run, (2, 0))

    def test_global_generators_go_on(self):
        def run(interrupt):
            random.seed(0)
            np.random.seed(0)
            draws = []
            draw = callbacks.LambdaCallback(
                on_epoch_begin=lambda *_: draws.append(
                    (random.gauss(0, 1), np.random.randn())
                )
            )
            Counter().fit_with(draw, interrupt, self.backup(), epochs=3)
            return draws[-1]

        self.assert_as_unbroken(run, (1, 0))

    def test_state_of_a_users_callback(self):
        state = {
            "numbers": [1, 2**70, 0.1, float("inf"), True, None],
            (1, 2): ("text", b"\n\xff", {}),
            3: [np.float32(0.1), np.ones((2, 0)), np.array(["a", "bc"])],
            "half": np.arange(3).astype(ml_dtypes.bfloat16),
        }
        other = tf.constant([b"x"]), np.array([1.5], ">f4")
        first = [Holder(state), Holder(other)]
        self.interrupted(1, self.backup(), *first)
        second = [Holder(), Holder()]
        Counter().fit_with(*second, self.backup())
        self.assertEqual(repr(second[0].state), repr(state))
        self.assertEqual([a.tolist() for a in second[1].state], [[b"x"], [1.5]])

    def test_bad_state_keeps_the_last_backup(self):
        Counter().fit_with(self.backup(delete_checkpoint=False), epochs=1)
        with self.assertRaisesRegex(TypeError, "Holder.get_backup_state.*set"):
            Counter().fit_with(self.backup(), Holder({"seen": {1}}))
        self.assertEqual(Counter().fit_with(self.backup()).epoch[0], 1)

    def test_subclass_with_its_own_kind_of_state_is_left_out(self):
        stop = callbacks.EarlyStopping("score", patience=9, mode="max")
        stop.on_epoch_end = lambda *_: setattr(stop, "best", {1})
        with self.assertWarnsRegex(UserWarning, "leaves out .*EarlyStopping"):
            history = Counter().fit_with(stop, self.backup(), epochs=2)
        self.assertEqual(history.epoch, [0, 1])

    @parameterized.parameters("none", "callback", "subclass")
    def test_users_code_between_the_backup_and_a_callback(self, leaves):
        log = self.folder / "log.csv"

        class Subclass(callbacks.BackupAndRestore):
            def on_epoch_end(self, epoch, logs=None):
                super().on_epoch_end(epoch, logs)

        def leave(epoch, logs):
            if leaves == "callback" and epoch == 1:
                raise resume.Interrupted

        def run(interrupt):
            backup = self.backup()
            if leaves == "subclass":
                backup = Subclass(backup.backup_dir)
            between = callbacks.LambdaCallback(on_epoch_end=leave)
            used = interrupt, backup, between, callbacks.CSVLogger(log)
            return Counter().fit_with(*used, epochs=3).epoch

        exact = leaves != "callback"
        warns = self.assertWarnsRegex(UserWarning, "without that one call")
        with resume.no_warning() if exact else warns:
            self.assertEqual(resume.resumed(run, (2, 0)), [2])
        self.assertEqual(epochs_in(log), ["epoch", *("012" if exact else "02")])

    def test_workers_save_at_one_place_whatever_callbacks_they_have(self):
        def plan(model):
            # Such a callback may call `evaluate`, and so wait for the others.
            used = [self.backup(), Score()]
            if model is workers[0]:
                used.append(callbacks.CSVLogger("log.csv"))
            end, free = members.plan(model, used, used[0])
            return len(used) - end, free

        from keras.src.backend.tensorflow.backups import members

        workers = threads.worker_models()
        expected = 0, False
        self.assertEqual(threads.together(plan, workers), [expected] * 2)

    def test_one_method_of_the_two(self):
        half = callbacks.Callback()
        half.get_backup_state = dict
        with self.assertRaisesRegex(TypeError, "only `get_backup_state`"):
            Counter().fit_with(self.backup(), half)

    def test_next_fit_starts_at_its_own_first_epoch(self):
        Counter().fit_with(self.backup(delete_checkpoint=False), epochs=2)
        model = Counter()
        self.assertEqual(model.fit_with(self.backup(), epochs=3).epoch, [2])
        self.assertEqual(model.fit_with(epochs=2).epoch, [0, 1])

    @parameterized.parameters((1, []), (3, [3, 4]))
    def test_interrupted_after_an_early_stop(self, patience, epochs):
        def fit(patience, *first):
            stop = callbacks.EarlyStopping("score", 0, patience, mode="max")
            return Counter().fit_with(*first, self.backup(), stop).epoch

        with self.assertRaises(resume.Interrupted):
            fit(1, resume.Interrupt("end"))
        self.assertEqual(fit(patience), epochs)

    def test_subclass_that_overrules_an_early_stop(self):
        class Late(callbacks.EarlyStopping):
            def on_epoch_end(self, epoch, logs=None):
                super().on_epoch_end(epoch, logs)
                self.model.stop_training &= epoch >= 5

        def run(interrupt):
            stop = Late("score", patience=1, mode="max")
            return Counter().fit_with(interrupt, stop, self.backup()).epoch

        self.assertEqual(resume.resumed(run, (4, 0)), [4, 5])

    def test_finished_run_gives_only_its_weights_and_epoch(self):
        path = self.folder / "best.weights.h5"
        for epochs in (2, 5):
            model, holder = Counter(), Holder(epochs)
            watch = {"monitor": "score", "mode": "max", "patience": 3}
            history = model.fit_with(
                checkpoint(path),
                callbacks.EarlyStopping(restore_best_weights=True, **watch),
                callbacks.ReduceLROnPlateau(**watch),
                holder,
                self.backup(delete_checkpoint=False),
                epochs=epochs,
            )
        self.assertEqual((history.epoch, holder.state), ([2, 3, 4], 5))
        self.assertEqual((model.get_weights(), best_of(path)), ([5], 5))
        self.assertEqual(model.optimizer.learning_rate.numpy(), 1)

    def test_best_value_holds_only_with_its_file(self):
        path = self.folder / "best.weights.h5"
        self.interrupted(3, checkpoint(path), self.backup())
        Counter().fit_with(checkpoint(path), epochs=1)  # An earlier phase.
        with resume.no_warning():
            self.interrupted(5, checkpoint(path), self.backup())
        self.assertEqual(best_of(path), 5)

    def test_two_fits_with_one_folder(self):
        def run(interrupt):
            model = Counter()
            first = model.fit_with(self.backup(), epochs=2)
            second = model.fit_with(interrupt, self.backup(), initial_epoch=2)
            return first.epoch, second.epoch, model.get_weights()

        self.assertEqual(resume.resumed(run, (5, 0)), ([], [5, 6, 7], [8]))

    def test_more_epochs_after_an_interruption(self):
        self.interrupted(2, Holder("old"), self.backup(), epochs=3)
        Counter().fit_with(holder := Holder("new"), self.backup())
        self.assertEqual(holder.state, "old")

    def test_best_model_is_saved_anew_if_its_file_is_missing(self):
        path = self.folder / "b.weights.h5"
        self.interrupted(2, self.backup(), checkpoint(path))
        path.unlink()
        with self.assertWarnsRegex(UserWarning, "b.weights.h5' is missing"):
            self.interrupted(4, self.backup(), checkpoint(path))
        self.assertEqual(best_of(path), 3)

    @parameterized.parameters(
        ("a", "{epoch}", ["1", "2"]), ("b", "{epoch}", ["3"]), ("b", "x", ["x"])
    )
    def test_checkpoint_folder(self, folder, name, expected):
        for stop, own in (2, "a"), (4, folder):
            path = self.folder / own / f"{name}.weights.h5"
            with resume.no_warning():
                self.interrupted(stop, checkpoint(path), self.backup())
        found = [file.name.split(".")[0] for file in path.parent.iterdir()]
        self.assertCountEqual(found, expected)

    def test_best_of_another_quantity_is_not_taken_over(self):
        path = self.folder / "best.weights.h5"
        self.interrupted(2, self.backup(), checkpoint(path, "total"))
        self.interrupted(3, self.backup(), checkpoint(path))
        self.assertEqual(best_of(path), 3)

    def test_another_seed_draws_other_values(self):
        def run(interrupt):
            random.seed(seed := next(seeds))
            np.random.seed(seed)
            model = Counter()
            model.generator = keras_random.SeedGenerator(seed)
            model.fit_with(interrupt, self.backup())
            drawn = keras_random.normal((), seed=model.generator).numpy()
            return random.random(), np.random.rand(), drawn

        seeds = iter([2, 1, 2])
        expected = resume.resumed(run)
        self.assertEqual(resume.resumed(run, (2, 0)), expected)

    @parameterized.parameters(False, True)
    def test_one_more_logged_value(self, append):
        log = self.folder / "log.csv"
        more = callbacks.LambdaCallback(on_epoch_end=lambda _, d: d.update(a=1))
        for stop, used in (2, []), (3, [more]), (4, [more]):
            logger = callbacks.CSVLogger(log, append=append)
            self.interrupted(stop, *used, logger, self.backup())
        rows = csv.DictReader(log.read_text().splitlines())
        self.assertEqual(
            [(float(row["total"]), row["a"]) for row in rows],
            [(1, "NA"), (2, "NA"), (3, "1"), (4, "1")],
        )

    def test_edited_epoch_restores_no_state(self):
        self.interrupted(3, Holder("old"), self.backup())
        metadata = self.folder / "backup" / "training_metadata.json"
        metadata.write_text('{"epoch": 6, "batch": 0}')
        history = Counter().fit_with(holder := Holder("new"), self.backup())
        self.assertEqual((history.epoch, holder.state), ([6, 7], "new"))

    def test_callbacks_can_be_pickled(self):
        used = [self.backup(), checkpoint(self.folder / "a.weights.h5")]

        def copy(*_):
            with mock.patch.object(Counter, "__reduce__", lambda _: (int, ())):
                copies.extend(pickle.loads(pickle.dumps(used)))

        copies = []
        Counter().fit_with(
            *used, callbacks.LambdaCallback(None, copy), epochs=1
        )
        self.assertIsNone(copies[0]._run_state)

    def test_own_callback_after_the_backup_makes_no_second_save(self):
        def run(interrupt):
            model = Counter()
            cut = callbacks.ReduceLROnPlateau("score", 0.5, 1, mode="max")
            model.fit_with(interrupt, self.backup(), Score(), cut)
            return model.get_weights()

        kind = callbacks.BackupAndRestore
        with mock.patch.object(
            kind, "_save_model", autospec=True, side_effect=kind._save_model
        ) as save:
            self.assert_as_unbroken(run, (3, 0))
        self.assertEqual(save.call_count, 2 * len(SCORES))

    def test_interrupted_save_keeps_the_best_model(self):
        path, model = self.folder / "best.weights.h5", Counter()

        def save(store):
            if model.total.numpy() == 2:
                raise resume.Interrupted
            store["0"] = model.total.numpy()

        model.save_own_variables = save
        with self.assertRaises(resume.Interrupted):
            model.fit_with(checkpoint(path), self.backup())
        self.assertEqual(best_of(path), 1)

    @parameterized.parameters(0, 1)
    def test_row_that_was_written_after_the_backup(self, epoch):
        log = self.folder / "log.csv"
        Counter().fit_with(callbacks.CSVLogger(log), epochs=1)

        def fail(ended, logs):
            if ended == epoch:
                raise resume.Interrupted

        def fit(*middle):
            logger = callbacks.CSVLogger(log, append=True)
            Counter().fit_with(logger, *middle, self.backup(), epochs=3)

        with self.assertRaises(resume.Interrupted):
            fit(callbacks.LambdaCallback(on_epoch_end=fail))
        fit()
        self.assertEqual(epochs_in(log), ["epoch", *"0012"])

    def test_rows_of_another_run_are_kept(self):
        log = self.folder / "log.csv"
        self.interrupted(1, callbacks.CSVLogger(log), self.backup(), epochs=3)
        for used, epochs in ([], 2), ([self.backup()], 3):
            logger = callbacks.CSVLogger(log, append=True)
            Counter().fit_with(logger, *used, epochs=epochs)
        self.assertEqual(epochs_in(log), ["epoch", *"00112"])

    def test_swapped_averages(self):
        def run(interrupt):
            model = util.dense_model()
            optimizer = optimizers.SGD(use_ema=True, ema_momentum=0.5)
            model.compile(optimizer, "mse", run_eagerly=True)
            used = [interrupt, self.backup(), callbacks.SwapEMAWeights(True)]
            util.fit(model, *util.arrays(8), 4, epochs=3, callbacks=used)
            return model.get_weights()

        self.assert_as_unbroken(run, (2, 0))


if __name__ == "__main__":
    absltest.main()
