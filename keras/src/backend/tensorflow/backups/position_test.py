"""Tests that a resumed `fit` gets the batches of an unbroken one."""

import itertools
import os
import queue
import random
import threading
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized
from tensorflow.python.data.experimental.ops import testing as data_testing

from keras.src import callbacks
from keras.src import layers
from keras.src import models
from keras.src import optimizers
from keras.src import testing
from keras.src import version
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.backend.tensorflow.backups import generators
from keras.src.backend.tensorflow.backups import resume_test_util as resume
from keras.src.callbacks import backup_file
from keras.src.trainers.data_adapters.py_dataset_adapter import PyDataset
from keras.src.utils import image_dataset_utils
from keras.src.utils import rng_utils

ROWS = np.arange(8.0)


def setUpModule():
    util.split_cpu()


class Recorder(models.Model):
    """Notes its batches in a weight, so that a backup takes them back too."""

    def __init__(self, **options):
        super().__init__()
        self.seen = self.add_weight(shape=(256,), initializer="zeros")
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


class ReshuffledWithState(Reshuffled):
    def get_backup_state(self):
        return self.rows

    def set_backup_state(self, state):
        self.rows = state


class NoisyRows(Reshuffled):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return super().__getitem__(index % 4)

    def on_epoch_end(self):
        pass


class OwnGenerator(Batches):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(0)

    def __getitem__(self, index):
        return (super().__getitem__(index)[0] + self.rng.random(),)

    def get_backup_state(self):
        return self.rng.bit_generator.state

    def set_backup_state(self, state):
        self.rng.bit_generator.state = state


class Endless(PyDataset):
    num_batches = None

    def __getitem__(self, index):
        return (np.array([index, 0.0]),)


def shuffled(seed=1):
    return tf.data.Dataset.from_tensor_slices(ROWS).shuffle(8, seed).batch(2)


def unknown_length():
    keep = tf.autograph.experimental.do_not_convert(lambda _: True)
    return shuffled().filter(keep)


def from_generator(batches=lambda: ROWS.reshape(4, 2)):
    spec = tf.TensorSpec([2], tf.float64)
    return tf.data.Dataset.from_generator(batches, output_signature=spec)


def generator_with_state():
    rng = np.random.RandomState(0)
    dataset = from_generator(lambda: rng.permutation(ROWS).reshape(4, 2))
    dataset.get_backup_state = rng.get_state
    dataset.set_backup_state = rng.set_state
    return dataset


def with_a_random_layer():
    noise = layers.GaussianNoise(1.0, seed=1, dtype="float64")
    add = tf.autograph.experimental.do_not_convert(
        lambda x: noise(x, training=True)
    )
    return shuffled().map(add)


def with_a_legacy_function():
    rows = tf.compat.v1.data.Dataset.from_tensor_slices(ROWS)
    return rows.map_with_legacy_function(tf.negative).batch(2)


def with_symbolic_checkpoints():
    options = tf.data.Options()
    options.experimental_symbolic_checkpoint = True
    return {"x": shuffled().with_options(options).shuffle(4, seed=2)}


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
    "py_dataset_that_shuffles": lambda: {"x": ReshuffledWithState()},
    "py_dataset_with_a_generator": lambda: {"x": OwnGenerator()},
    "py_dataset_over_epochs": lambda: {"x": NoisyRows(), "steps_per_epoch": 4},
    "endless_py_dataset": lambda: {"x": Endless(), "steps_per_epoch": 4},
    "dataset": lambda: {"x": shuffled()},
    "unknown_length": lambda: {"x": unknown_length()},
    "repeated": lambda: {"x": shuffled().repeat(), "steps_per_epoch": 5},
    "repeated_twice": lambda: {"x": shuffled().repeat(2)},
    "from_generator": lambda: {"x": from_generator()},
    "generator_with_state": lambda: {"x": generator_with_state()},
    "random_layer": lambda: {"x": with_a_random_layer()},
    "legacy_function": lambda: {"x": with_a_legacy_function()},
    "one_pass_each": lambda: {"x": shuffled(), "steps_per_epoch": 4},
    "half_a_pass_each": lambda: {
        "x": shuffled().unbatch().batch(1),
        "steps_per_epoch": 4,
    },
    "validated": also_validated,
    "validated_on_a_py_dataset": lambda: {
        "x": Batches(),
        "validation_data": OwnGenerator(),
    },
    "validated_with_global_draws": lambda: {
        "x": ROWS,
        "batch_size": 2,
        "validation_data": ReshuffledWithState(),
    },
    "symbolic_checkpoints": with_symbolic_checkpoints,
}


class ResumeCase(testing.TestCase, parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.folder = f"{self.get_temp_dir()}/backup"
        self.models = []

    def run_of(self, make, save_freq="epoch", seed=0, **options):
        def run(interrupt):
            if seed is not None:
                rng_utils.set_random_seed(seed)
            self.models.append(model := Recorder(**options))
            backup = callbacks.BackupAndRestore(self.folder, save_freq)
            used = [interrupt, SlowEighthStep(), backup]
            history = model.fit(**make(), epochs=4, callbacks=used, verbose=0)
            return model.rows(), history.history["first"][-1]

        return run


class PositionTest(ResumeCase):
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

    @parameterized.parameters("saving", "resuming")
    def test_prefetching_draws_just_after_the_generators_are_read(self, moment):
        """An epoch's last batch is held back until then, or until its step."""
        due, gate, drawn = (threading.Event() for _ in range(3))
        get_global, state = generators.get_global, {}

        class Gated(ReshuffledWithState):
            def __getitem__(self, index):
                if index == 3:
                    gate.wait(60)
                batch = super().__getitem__(index)
                if index == 2:
                    gate.clear()
                    drawn.clear()
                    due.set()
                elif index == 3:
                    drawn.set()
                return batch

        def let_draw():
            due.clear()
            gate.set()
            self.assertTrue(drawn.wait(60))

        def read_then_draw():
            states = get_global()
            if state["moment"] == moment and due.is_set():
                state["moment"] = "over"
                let_draw()
            return states

        def begin_step(batch, logs):
            if batch == 3:
                let_draw()

        def run(interrupt):
            state["moment"] = "saving" if interrupt.at else "resuming"
            rng_utils.set_random_seed(0)
            hook = callbacks.LambdaCallback(on_train_batch_begin=begin_step)
            backup = callbacks.BackupAndRestore(self.folder, 3)
            used, model = [hook, interrupt, backup], Recorder()
            model.fit(Gated(), None, None, 2, 0, used, shuffle=False)
            return model.rows()

        expected = resume.resumed(run)
        with mock.patch.object(generators, "get_global", read_then_draw):
            self.assertEqual(resume.resumed(run, (0, 3)), expected)

    @parameterized.parameters("callback", "py_dataset")
    def test_draws_as_the_epoch_begins_and_after_each_step(self, first):
        def draw(*args, **kwargs):
            draws.append((np.random.rand(), random.random()))

        def run(interrupt):
            rng_utils.set_random_seed(0)
            x, hooks = Batches(), {"on_train_batch_end": draw}
            if first == "callback":
                hooks["on_epoch_begin"] = draw
            else:
                x.on_epoch_begin = draw
            used = [interrupt, callbacks.LambdaCallback(**hooks)]
            used.append(callbacks.BackupAndRestore(self.folder, 1))
            Recorder().fit(x, None, None, 2, 0, used, shuffle=False)
            return draws[-2:]

        draws = []
        expected = resume.resumed(run)
        self.assertEqual(resume.resumed(run, (1, 2)), expected)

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
        with self.assertWarnsRegex(UserWarning, "order cannot be restored"):
            rows, _ = resume.resumed(self.run_of(make, 1, seed=None), (1, 2))
        self.assertLen(rows, 36)
        self.assertCountEqual(rows[12:20], ROWS)

    @parameterized.parameters(False, True)
    def test_unseeded_epoch_that_is_done_is_not_repeated(self, cached):
        def make():
            x = tf.data.Dataset.from_tensor_slices(ROWS)
            return {"x": (x.cache() if cached else x).shuffle(8).batch(2)}

        tf.random.set_seed(None)
        with resume.no_warning():
            rows, _ = resume.resumed(self.run_of(make, 4, seed=None), (2, 1))
        self.assertLen(rows, 32)

    @parameterized.parameters(False, True)
    def test_unseeded_input_keeps_its_seeded_cached_subset(self, warm):
        def make():
            if warm:  # No stage has the seed, so only the option shows it.
                rng = np.random.default_rng(1)
                x = from_generator(lambda: rng.permutation(ROWS).reshape(4, 2))
                four = tf.data.experimental.assert_cardinality(4)
                x = x.take(2).unbatch().apply(four).cache()
                x = x.shuffle(4).prefetch(1)
            else:
                x = tf.data.Dataset.from_tensor_slices(ROWS)
                x = x.shuffle(8, seed=1).take(4).cache()
                x = tf.data.Dataset.zip(x, tf.data.Dataset.random())
                x = x.map(lambda row, _: row)
            options = tf.data.Options()
            options.experimental_warm_start = warm
            return {"x": x.batch(1).with_options(options)}

        tf.random.set_seed(None)
        with self.assertWarnsRegex(UserWarning, "order cannot be restored"):
            rows, _ = resume.resumed(self.run_of(make, 4, seed=None), (2, 1))
        self.assertCountEqual(rows[-4:], rows[:4])

    @parameterized.parameters(1, 2)
    def test_py_dataset_that_shuffles_without_state(self, workers):
        class Shuffled(Batches):
            def on_epoch_end(self):
                self.rows = np.roll(self.rows, 1)

        run = self.run_of(lambda: {"x": Shuffled(workers=workers)}, 1)
        with self.assertWarnsRegex(UserWarning, "not those of the interrupted"):
            rows, _ = resume.resumed(run, (1, 2))
        self.assertCountEqual(rows[12:20], ROWS)

    @parameterized.parameters("dataset", "py_dataset", "threads")
    def test_batches_that_differ_only_later(self, kind):
        orders = iter([ROWS, ROWS[[0, 1, 2, 3, 6, 7, 4, 5]]])

        def make():
            x = Batches(workers=1 + (kind == "threads"))
            x.rows = next(orders)
            if kind == "dataset":
                x = from_generator(lambda rows=x.rows: rows.reshape(4, 2))
            return {"x": x, "shuffle": False}

        with self.assertWarnsRegex(UserWarning, "not those of the interrupted"):
            rows, _ = resume.resumed(self.run_of(make, 1), (1, 3))
        self.assertEqual(rows[14:], [0, 1, 2, 3, 6, 7, 4, 5] * 3)

    @parameterized.parameters("arrays", "dataset", "sparse")
    def test_other_rows_with_the_same_labels(self, kind):
        orders = iter([ROWS, ROWS[::-1]])

        def make():
            x, y = next(orders), np.array([0, 0, 0, 1, 1, 0, 1, 1])
            if kind == "arrays":
                return {"x": x, "y": y, "batch_size": 2, "shuffle": False}
            if kind == "sparse":
                x, y = y, tf.sparse.from_dense(np.eye(8)[x.astype(int)])
            return {"x": tf.data.Dataset.from_tensor_slices((x, y)).batch(2)}

        with self.assertWarnsRegex(UserWarning, "not those of the interrupted"):
            rows, _ = resume.resumed(self.run_of(make, 1), (1, 3))
        self.assertLen(rows, 38)

    @parameterized.parameters("integer", "float", "table", "scan", "finite")
    def test_map_reads_what_a_callback_sets(self, kind):
        def run(interrupt):
            number = tf.Variable(
                0, dtype="float64" if kind == "float" else None
            )
            table = tf.lookup.experimental.MutableHashTable("int32", "int32", 0)

            def begin(epoch, logs):
                number.assign(epoch)
                table.insert(0, epoch)

            @tf.autograph.experimental.do_not_convert
            def read(row):
                return table.lookup(0) if kind == "table" else number + 0, row

            options = tf.data.Options()
            options.experimental_optimization.inject_prefetch = False
            x = tf.data.Dataset.range(32 if kind == "finite" else 8)
            if kind == "scan":
                x = x.scan(0, lambda state, row: (state, read(row))).batch(1)
            else:
                x = x.map(read).batch(1)
            x = x if kind == "finite" else x.repeat()
            used = [interrupt, callbacks.LambdaCallback(begin)]
            used.append(callbacks.BackupAndRestore(self.folder))
            model, x = Recorder(), x.with_options(options)
            model.fit(x, None, None, 4, 0, used, steps_per_epoch=8)
            return model.rows()

        with resume.no_warning():
            rows = resume.resumed(run, (2, 0))
        # Prefetching runs ahead, and far after batches have been skipped.
        self.assertEqual(min(rows[16:]), 2)
        if kind != "finite":
            self.assertEqual(rows[-1], 3)

    def test_state_that_a_callback_changes_as_the_epoch_begins(self):
        class Epochs(callbacks.Callback):
            def on_epoch_begin(self, epoch, logs=None):
                self.begun.append(epoch)

            def get_backup_state(self):
                return self.begun

            def set_backup_state(self, state):
                self.begun = state

        def run(interrupt):
            backup = callbacks.BackupAndRestore(self.folder, 1)
            epochs = Epochs()
            epochs.begun = []
            Recorder().fit(ROWS, None, 4, 2, 0, [interrupt, epochs, backup])
            return epochs.begun

        self.assertEqual(resume.resumed(run, (1, 1)), [0, 1])

    def test_a_constant_leaf_is_no_match(self):
        seeds = iter([1, 2])

        def make():
            data = shuffled(next(seeds))
            return {"x": data.map(lambda x: (x, tf.ones_like(x)))}

        with self.assertWarnsRegex(UserWarning, "not those of the interrupted"):
            rows, _ = resume.resumed(self.run_of(make, 1), (1, 3))
        self.assertCountEqual(rows[14:22], ROWS)

    @parameterized.parameters(None, 4)
    def test_live_stream_loses_no_batch(self, steps):
        starts = iter([0, 100])

        def make():
            stream = queue.SimpleQueue()
            for number in itertools.islice(itertools.count(next(starts)), 16):
                stream.put([number, number])
            count = 4 if steps is None else 16
            x = from_generator(lambda: (stream.get() for _ in range(count)))
            return {"x": x, "steps_per_epoch": steps}

        with self.assertWarnsRegex(UserWarning, "starts the epoch"):
            rows, _ = resume.resumed(self.run_of(make, 1), (2, 3))
        self.assertEqual(rows[22::2], list(range(100, 108)))

    def test_shuffle_after_an_endless_repeat_goes_on_in_a_new_order(self):
        def make():
            x = shuffled().repeat().shuffle(4, seed=1)
            return {"x": x, "steps_per_epoch": 4}

        with self.assertWarnsRegex(UserWarning, "all earlier epochs"):
            rows, _ = resume.resumed(self.run_of(make), (2, 0))
        self.assertLen(rows, 32)
        self.assertNotEqual(rows[16:], rows[:16])

    def test_generator_warns_and_loses_no_batch(self):
        def make():
            x = ((np.array([step]),) for step in range(99))
            return {"x": x, "steps_per_epoch": 2}

        with self.assertWarnsRegex(UserWarning, "order cannot be restored"):
            rows, _ = resume.resumed(self.run_of(make), (2, 0))
        self.assertEqual(rows, [0, 1, 2, 3] * 2)

    def test_dataset_that_was_used_is_rewound(self):
        expected = resume.resumed(self.run_of(INPUTS["dataset"]))
        data = {"x": shuffled()}
        with resume.no_warning():
            found = resume.resumed(self.run_of(lambda: data, 1), (1, 2))
        self.assertEqual(found, expected)

    def test_other_batches_start_the_epoch_over(self):
        sizes = iter([2, 4])
        run = self.run_of(lambda: {"x": ROWS, "batch_size": next(sizes)}, 1)
        with self.assertWarnsRegex(UserWarning, "batches has changed"):
            rows, _ = resume.resumed(run, (3, 1))
        self.assertLen(rows, 34)


@pytest.mark.slow
class LongPositionTest(ResumeCase):
    @parameterized.parameters("lines", "images", "unseeded_images")
    def test_files(self, kind):
        root = Path(self.get_temp_dir())
        for number in range(12):
            (root / "a").mkdir(exist_ok=True)
            png = tf.io.encode_png(np.full((1, 1, 1), number, "uint8"))
            (root / "a" / f"{number}.png").write_bytes(png.numpy())
            (root / f"{number}.txt").write_text(str(number))

        def make():
            if kind == "lines":
                files = tf.data.Dataset.list_files(f"{root}/*.txt", seed=1)
                x = files.interleave(tf.data.TextLineDataset, 2)
                return {"x": x.map(tf.strings.to_number).shuffle(8, 2).batch(3)}
            seed = 1 if kind == "images" else len(self.models)
            x = image_dataset_utils.image_dataset_from_directory(
                root, None, batch_size=3, image_size=(1, 1), seed=seed
            )
            return {"x": x.shuffle(3, seed=2).map(lambda x: x[:, 0, 0, 0])}

        run = self.run_of(make, 2)
        rows, _ = resume.resumed(run, (2, 3))
        if kind == "unseeded_images":
            self.assertCountEqual(rows[30:42], range(12))
        else:
            self.assertEqual(rows, resume.resumed(run)[0])

    @parameterized.parameters("py_dataset", "endless", "generator", "repeat")
    def test_loads_and_backup_do_not_grow_with_the_epochs(self, kind):
        def load(value):
            loads.append(value)
            return value

        class Counted(Reshuffled):
            num_batches = None if kind == "endless" else 4

            def __getitem__(self, index):
                return load(super().__getitem__(index % 4))

        def make():
            if kind == "generator":
                return from_generator(lambda: map(load, ROWS.reshape(4, 2)))
            if kind == "repeat":
                read = lambda x: tf.numpy_function(load, [x], x.dtype)  # noqa: E731
                return shuffled().map(read).repeat()
            return Counted()

        def fit(stop):
            loads.clear()
            used = [resume.Interrupt(stop), callbacks.BackupAndRestore(folder)]
            steps = 4 if kind in ("endless", "repeat") else None
            with self.assertRaises(resume.Interrupted):
                Recorder().fit(
                    make(), None, None, 99, 0, used, steps_per_epoch=steps
                )

        sizes, loads = [], []
        for epoch in (2, 20):
            folder = f"{self.folder}/{epoch}"
            fit((epoch, 0))
            fit((epoch, 0))
            self.assertLessEqual(len(loads), 2)  # Keras looks at two.
            sizes.append(
                len(backup_file.read_state(f"{folder}/latest.weights.h5"))
            )
        self.assertLess(sizes[1], sizes[0] + 100)

    @parameterized.parameters("whole", "distributed", "from_function")
    def test_repeat_on_replicas(self, kind):
        strategy = util.mirrored(2)
        if kind == "from_function" and version.__version__.startswith("3.8."):
            self.skipTest("Keras takes such datasets from 3.9 on")

        def run(interrupt):
            rows = tf.data.Dataset.from_tensor_slices(util.arrays(7))
            x = rows.shuffle(7, seed=1).repeat().batch(4)
            if kind == "distributed":
                x = strategy.experimental_distribute_dataset(x)
            elif kind == "from_function":
                x = strategy.distribute_datasets_from_function(lambda _: x)
            with strategy.scope():
                model = util.dense_model()
                model.compile(
                    "sgd", "mse", steps_per_execution=1 + (kind == "whole")
                )
            used = [interrupt, callbacks.BackupAndRestore(self.folder, 2)]
            return util.fit(
                model, x, epochs=3, steps_per_epoch=4, callbacks=used
            )["weights"]

        expected = resume.resumed(run)
        with resume.no_warning():
            util.assert_same(resume.resumed(run, (2, 2)), expected, 0)


if __name__ == "__main__":
    absltest.main()
