"""Tests that a resumed `fit` gets the batches of an unbroken one."""

import os
import threading
import time
from unittest import mock

import numpy as np
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized
from tensorflow.python.data.experimental.ops import testing as data_testing

from keras.src import callbacks
from keras.src import layers
from keras.src import models
from keras.src import optimizers
from keras.src import testing
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.backend.tensorflow.backups import resume_test_util as resume
from keras.src.trainers.data_adapters.py_dataset_adapter import PyDataset
from keras.src.utils import rng_utils

ROWS = np.arange(8.0)


def setUpModule():
    util.split_cpu()


class Recorder(models.Model):
    """Notes its batches in a weight, so that a backup takes them back too."""

    def __init__(self, **options):
        super().__init__()
        self.seen = self.add_weight(shape=(128,), initializer="zeros")
        self.count = self.add_weight(shape=(), initializer="zeros")
        self.built = True
        self.steps = 0
        self.compile(run_eagerly=True, **options)

    def test_step(self, data):
        rows = tf.nest.flatten(data)[0].numpy()
        seen, count = self.get_weights()
        seen[int(count) :][: len(rows)] = rows
        self.set_weights([seen, count + len(rows)])
        return {"first": tf.constant(rows[0])}

    def train_step(self, data):
        self.steps += 1
        return self.test_step(data)

    def rows(self):
        seen, count = self.get_weights()
        return seen[: int(count)].tolist()


class SlowEighthStep(callbacks.Callback):
    """Lets prefetching get to the end of `repeat(2)`, as a real step does."""

    def on_train_batch_end(self, batch, logs=None):
        time.sleep(0.1 * (batch == 7))


class Batches(PyDataset):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.rows = ROWS.copy()

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return (self.rows[2 * index :][:2].copy(),)


class Reshuffled(Batches):
    """Only the newest draws, since an interrupted one goes on prefetching."""

    lock = threading.Lock()

    def __init__(self):
        super().__init__()
        with self.lock:
            Reshuffled.newest = id(self)
            np.random.seed(0)

    def __getitem__(self, index):
        with self.lock:
            noise = np.random.rand() if self.newest == id(self) else 0
        return (super().__getitem__(index)[0] + noise,)

    def on_epoch_end(self):
        np.random.shuffle(self.rows)


class OwnGenerator(Batches):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(0)

    def __getitem__(self, index):
        return (super().__getitem__(index)[0] + self.rng.random(),)


class Endless(PyDataset):
    num_batches = None

    def __getitem__(self, index):
        return (np.array([index, 0.0]),)


def shuffled(seed=1):
    return tf.data.Dataset.from_tensor_slices(ROWS).shuffle(8, seed).batch(2)


def unknown_length():
    keep = tf.autograph.experimental.do_not_convert(lambda _: True)
    return shuffled().filter(keep)


def from_generator():
    rng = np.random.RandomState(0)
    return tf.data.Dataset.from_generator(
        lambda: iter(rng.permutation(ROWS).reshape(4, 2)),
        output_signature=tf.TensorSpec([2], tf.float64),
    )


def also_validated():
    dataset = shuffled()
    return {"x": dataset, "validation_data": dataset, "validation_freq": 2}


INPUTS = {
    "arrays": lambda: {"x": ROWS, "batch_size": 2},
    "arrays_over_epochs": lambda: {
        "x": ROWS,
        "batch_size": 1,
        "steps_per_epoch": 4,
    },
    "py_dataset": lambda: {"x": Batches()},
    "py_dataset_in_threads": lambda: {"x": Batches(workers=2)},
    "py_dataset_that_shuffles": lambda: {"x": Reshuffled()},
    "py_dataset_with_a_generator": lambda: {"x": OwnGenerator()},
    "endless_py_dataset": lambda: {"x": Endless(), "steps_per_epoch": 4},
    "dataset": lambda: {"x": shuffled()},
    "unknown_length": lambda: {"x": unknown_length()},
    "repeated": lambda: {"x": shuffled().repeat(), "steps_per_epoch": 5},
    "repeated_twice": lambda: {"x": shuffled().repeat(2)},
    "from_generator": lambda: {"x": from_generator()},
    "validated": also_validated,
}


class PositionTest(testing.TestCase, parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.folder = f"{self.get_temp_dir()}/backup"
        self.models = []

    def run_of(self, make, save_freq="epoch", seconds=300, seed=0, **options):
        def run(interrupt):
            if seed is not None:
                rng_utils.set_random_seed(seed)
            self.models.append(model := Recorder(**options))
            backup = callbacks.BackupAndRestore(self.folder, save_freq)
            backup.max_replay_seconds = seconds
            used = [interrupt, SlowEighthStep(), backup]
            history = model.fit(**make(), epochs=4, callbacks=used, verbose=0)
            return model.rows(), history.history["first"][-1]

        return run

    @parameterized.parameters(*INPUTS)
    def test_batches(self, name):
        make = INPUTS[name]
        expected = resume.resumed(self.run_of(make, 10**6))
        # Each attempt's `save_freq`, and where all but the last are cut short.
        plans = [(["epoch", 3, 3], (1, 1), (3, 2))]
        if "KILL_SEEDS" in os.environ:  # In `nox -s resume`.
            plans += [
                (["epoch"] * 3, (1, 1), (3, 0)),
                ([3] * 3, (1, 3), (3, 2)),
            ]
        for frequencies, *moments in plans:
            runs = (self.run_of(make, each) for each in frequencies)
            with resume.no_warning():
                found = resume.resumed(lambda i, r=runs: next(r)(i), *moments)
            self.assertEqual(found, expected)

    @parameterized.product(microseconds=(0, 2000), save_freq=("epoch", 3, 8))
    def test_prefetching_that_runs_into_the_end(self, microseconds, save_freq):
        """There `repeat` starts its input again, which takes a seed."""

        def make():
            lag = data_testing.sleep(microseconds)
            return {"x": shuffled().repeat(2).apply(lag)}

        run = self.run_of(make, save_freq)
        expected = resume.resumed(run)
        with resume.no_warning():
            self.assertEqual(resume.resumed(run, (1, 1), (3, 2)), expected)

    @parameterized.parameters(1, 3)
    def test_no_step_is_taken_twice(self, together):
        run = self.run_of(INPUTS["dataset"], 1, steps_per_execution=together)
        expected = resume.resumed(run)
        self.models.clear()
        # The last backup is at an epoch's last batch, and no step follows.
        self.assertEqual(resume.resumed(run, (0, 3), (2, 0), "end"), expected)
        self.assertEqual(sum(model.steps for model in self.models), 16)

    def test_arrays_without_any_seed(self):
        tf.random.set_seed(None)
        run = self.run_of(INPUTS["arrays"], 1, seed=None)
        with resume.no_warning():
            rows, _ = resume.resumed(run, (0, 2), (1, 1), (2, 2), (3, 3))
        util.assert_same(
            np.sort(np.reshape(rows, (4, 8))), np.stack([ROWS] * 4)
        )

    def test_earlier_epochs_are_not_read_without_need(self):
        reads = []

        class Counted(Batches):
            def __getitem__(self, index):
                reads.append(index)
                return super().__getitem__(index)

        def make():
            reads.clear()
            return {"x": Counted()}

        resume.resumed(self.run_of(make), (3, 0))
        self.assertLess(len(reads), 16)

    def test_logs_schedule_and_loss_scale_inside_an_epoch(self):
        def run(interrupt):
            half = layers.Dense(
                3, kernel_initializer="ones", dtype="mixed_float16"
            )
            model = util.dense_model(half, layers.Dropout(0.2, seed=1))
            optimizer = optimizers.LossScaleOptimizer(
                optimizers.SGD(0.1, 0.5), 2.0**18, dynamic_growth_steps=3
            )
            model.compile(optimizer, "mse", metrics=["mae"], run_eagerly=True)
            used = [
                interrupt,
                callbacks.BackupAndRestore(self.folder, 5),
                callbacks.LearningRateScheduler(lambda _, rate: rate / 2),
            ]
            result = util.fit(
                model, *util.arrays(16), 4, 3, shuffle=True, callbacks=used
            )
            logs = {key: each[-2:] for key, each in result["epochs"].items()}
            state = [v.numpy() for v in optimizer.variables]
            return result["weights"], logs, state

        expected = resume.resumed(run)
        with resume.no_warning():
            util.assert_same(resume.resumed(run, (1, 3)), expected, 0)

    def test_unseeded_shuffle_warns_inside_an_epoch_only(self):
        tf.random.set_seed(None)

        def make():
            return {"x": shuffled(None)}

        with resume.no_warning():
            resume.resumed(self.run_of(make, seed=None), (1, 2))
        with self.assertWarnsRegex(UserWarning, "without a seed"):
            rows, _ = resume.resumed(self.run_of(make, 1, seed=None), (1, 2))
        self.assertLen(rows, 32)

    def test_generator_warns_and_loses_no_batch(self):
        def make():
            x = ((np.array([step]),) for step in range(99))
            return {"x": x, "steps_per_epoch": 2}

        with self.assertWarnsRegex(UserWarning, "cannot take a generator back"):
            rows, _ = resume.resumed(self.run_of(make), (2, 0))
        self.assertEqual(rows, [0, 1, 2, 3] * 2)

    def test_dataset_that_was_used_warns(self):
        data = {"x": shuffled()}
        with self.assertWarnsRegex(UserWarning, "cannot rewind"):
            resume.resumed(self.run_of(lambda: data), (1, 2))

    def test_other_batches_start_the_epoch_over(self):
        sizes = iter([2, 4])
        run = self.run_of(lambda: {"x": ROWS, "batch_size": next(sizes)}, 1)
        with self.assertWarnsRegex(UserWarning, "batches have changed"):
            rows, _ = resume.resumed(run, (3, 1))
        self.assertLen(rows, 34)

    def test_replay_that_takes_too_long_warns(self):
        run = self.run_of(INPUTS["repeated"], seconds=0)
        with self.assertWarnsRegex(UserWarning, "max_replay_seconds"):
            rows, _ = resume.resumed(run, (2, 0))
        self.assertEqual(rows[20:], rows[:20])

    def test_hooks_of_a_py_dataset_have_that_time_limit_too(self):
        run = self.run_of(INPUTS["py_dataset_that_shuffles"], seconds=0)
        with mock.patch.object(Reshuffled, "on_epoch_end") as hook:
            self.assertRaises(resume.Interrupted, run, resume.Interrupt((3, 0)))
            hook.reset_mock()
            with self.assertWarnsRegex(UserWarning, "max_replay_seconds"):
                resume.resumed(run)
        self.assertEqual(hook.call_count, 2)  # As `fit` starts, and one epoch.


if __name__ == "__main__":
    absltest.main()
