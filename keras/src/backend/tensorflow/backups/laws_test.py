"""Interrupts `fit` on random inputs at random steps, and checks five laws.

1. A run with backups has the batches of one without.
2. No row is missed.
3. Where state can be stored, a resumed run has those batches too.
4. Nothing that is over is loaded again, and no hook is called for it.
5. Nothing sleeps, and a position that cannot be restored is noticed.

`nox -s resume` sets `KILL_SEEDS`, and runs five times that many seeds.
"""

import contextlib
import functools
import os
import random
import tempfile
import time
import warnings
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import callbacks
from keras.src import models
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.backend.tensorflow.backups import resume_test_util as resume
from keras.src.trainers.data_adapters.py_dataset_adapter import PyDataset

SWEEP = 5 * int(os.environ.get("KILL_SEEDS", 0))
ROWS, EPOCHS = 24, 6
Dataset = tf.data.Dataset
as_it_is = tf.autograph.experimental.do_not_convert


def setUpModule():
    util.split_cpu()


class Tracer(models.Model):
    """Notes each step's rows. A backup takes back those that follow it."""

    def __init__(self, trace, together):
        super().__init__()
        self.length = self.add_weight(shape=(), initializer="zeros")
        self.built = True
        self.compile(None, run_eagerly=True, steps_per_execution=together)
        self.note = lambda kind, data: trace.append(
            (self.epoch, kind, data[1].numpy().tolist())
        )

    def _maybe_symbolic_build(self, iterator):
        pass

    def train_step(self, data):
        return self.note("train", data) or {"loss": tf.zeros(())}

    def test_step(self, data):
        return self.note("test", data) or {"loss": tf.zeros(())}


class Keeper(callbacks.Callback):
    def __init__(self, trace):
        super().__init__()
        self.trace = trace

    def on_epoch_begin(self, epoch, logs=None):
        self.model.epoch = epoch
        del self.trace[int(self.model.length.numpy()) :]

    def on_epoch_end(self, number, logs=None):
        self.model.length.assign(len(self.trace))

    on_train_batch_end = on_epoch_end


class Loader(PyDataset):
    def __init__(self, job, seed, **options):
        super().__init__(**options)
        self.job, self.rng = job, np.random.default_rng(seed)
        self.order = np.arange(ROWS)

    def __len__(self):
        return ROWS // 4

    def __getitem__(self, index):
        rows = self.order[4 * index :][:4].copy()
        self.job.loads += len(rows)
        return np.random.default_rng().random(4), rows

    def on_epoch_end(self):
        self.job.hooks += 1
        self.rng.shuffle(self.order)


class StatefulLoader(Loader):
    def get_backup_state(self):
        return self.order, self.rng.bit_generator.state

    def set_backup_state(self, state):
        self.order, self.rng.bit_generator.state = state


class Job:
    """The arguments of `fit` for a seed, made anew as after a restart."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.loads = self.hooks = 0
        self.exact = self.whole_epochs = True
        self.together = rng.choice([1, 1, 2])
        self.save_freq = rng.choice(["epoch", 2, 3, 5])
        kind = ["data", "data", "repeat", "data", "repeat", "other"][seed % 6]
        self.options = getattr(self, kind)()
        if rng.random() < 0.4:
            rows = Dataset.range(8).shuffle(8, 7).batch(4)
            data = rows.map(as_it_is(lambda row: (row, row)))
            self.options["validation_data"] = data
            self.options["validation_freq"] = rng.choice([1, 2])

    def load(self, row):
        self.loads += 1
        return row

    def source(self, generators):
        kind = self.rng.choice(["rows", "files", "generator"][: 2 + generators])
        if kind == "generator":
            return Dataset.from_generator(
                lambda: map(self.load, range(ROWS)),
                output_signature=tf.TensorSpec((), tf.int64),
            )
        rows = Dataset.range(ROWS)
        if kind == "files":
            files = Dataset.range(0, ROWS, 6).shuffle(4, self.rng.randrange(9))
            read = as_it_is(lambda start: Dataset.range(start, start + 6))
            rows = files.interleave(read, 2)

        def load(row):
            loaded = tf.numpy_function(self.load, [row], tf.int64)
            return tf.ensure_shape(loaded, ())

        return rows.map(as_it_is(load))

    def stages(self, rows):
        for _ in range(self.rng.randrange(1, 4)):
            kind = self.rng.choice(["shuffle"] * 3 + ["cache", "prefetch"])
            if kind == "shuffle":
                size = self.rng.choice([3, ROWS, 1000])
                rows = rows.shuffle(size, self.rng.randrange(9))
            else:
                rows = rows.cache() if kind == "cache" else rows.prefetch(2)
        return rows

    def finish(self, batches):
        return batches.map(as_it_is(lambda rows: (rows, rows))).prefetch(1)

    def data(self):
        rows = self.stages(self.source(generators=True))
        if self.rng.random() < 0.25:
            # Workers have the chief's seed, which is new after a restart.
            rows, self.exact = rows.shuffle(ROWS), False
        if self.rng.random() < 0.2:  # Of unknown length, it is read to its end.
            rows = rows.repeat(2).filter(as_it_is(lambda _: True))
        return {"x": self.finish(rows.batch(4))}

    def repeat(self):
        rows, size = self.stages(self.source(False)), self.rng.choice([4, 5])
        count = self.rng.choice([None, 2 * EPOCHS])
        if self.rng.random() < 0.5:
            batches = rows.repeat(count).batch(size)
        else:
            batches = rows.batch(size).repeat(count)
        self.whole_epochs = False
        steps = self.rng.choice([4, 6, 8])
        return {"x": self.finish(batches), "steps_per_epoch": steps}

    def other(self):
        kind = self.rng.choice(["arrays", "stateful", "stateful", "loader"])
        if kind == "arrays":
            tf.random.set_seed(0)  # Before 3.16, Keras shuffles with it.
            steps = self.rng.choice([None, 2, 6])
            self.whole_epochs = steps != 2
            rows = np.arange(ROWS)
            return dict(x=rows, y=rows, batch_size=4, steps_per_epoch=steps)
        # Its inputs are augmented, and one batch cannot show that.
        self.save_freq = self.rng.choice(["epoch", 6, 9])
        self.together, self.exact = 1, kind == "stateful"
        loader = StatefulLoader if self.exact else Loader
        workers = self.rng.choice([1, 1, 2])
        return {"x": loader(self, 0, workers=workers)}


def attempts(seed, strategy):
    """The traces without backups, with them, and of a twice resumed run."""

    def run(folder, trace, interrupt):
        tf.random.set_seed(None)
        random.seed(0)
        jobs.append(job := Job(seed))
        with strategy.scope():
            model = Tracer(trace, job.together)
        used = [Keeper(trace), interrupt]
        if folder:
            used.append(callbacks.BackupAndRestore(folder, job.save_freq))
        history = model.fit(
            **job.options, epochs=EPOCHS, callbacks=used, verbose=0
        )
        job.epochs = len(history.epoch)

    jobs, traces, rng = [], ([], [], []), random.Random(seed)
    stops = [
        (epoch, rng.choice([0, 0, 2, 4])) for epoch in (rng.choice([1, 2]), 4)
    ]
    run(None, traces[0], resume.Interrupt(None))
    length = jobs[0].options.get("steps_per_epoch") or 6
    stops = [(epoch, step % length) for epoch, step in stops]
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        caught = stack.enter_context(warnings.catch_warnings(record=True))
        sleep = stack.enter_context(mock.patch("time.sleep", wraps=time.sleep))
        warnings.simplefilter("always")
        run(f"{folder}/a", traces[1], resume.Interrupt(None))
        resume.resumed(functools.partial(run, f"{folder}/b", traces[2]), *stops)
    ours = "`BackupAndRestore`", "The workers"
    warned = [str(w.message) for w in caught if str(w.message).startswith(ours)]
    first, last = (
        {**vars(job), "options": None} for job in (jobs[0], jobs[-1])
    )
    return traces, warned, sleep.call_count, first, last


def check(test, results):
    for (plain, backed_up, resumed), warned, sleeps, first, last in results:
        if last["exact"]:
            test.assertEqual(warned, [])
            test.assertEqual(backed_up, plain)
            test.assertEqual(resumed, plain)
        test.assertEqual([w for w in warned if "starts the epoch" not in w], [])
        # Apart from its epochs, it may count a round and prefetch another.
        each = max(first["loads"] / EPOCHS, ROWS)
        test.assertLessEqual(last["loads"], last["epochs"] * each + 3 * ROWS)
        test.assertLessEqual(last["hooks"], last["epochs"] + 2)
        test.assertEqual(sleeps, 0)
    for epoch in range(EPOCHS) if last["whole_epochs"] else ():
        steps = [step for (_, _, trace), *_ in results for step in trace]
        rows = {
            r for *at, rows in steps if at == [epoch, "train"] for r in rows
        }
        test.assertEqual(rows, set(range(ROWS)))


class LawsTest(parameterized.TestCase):
    # The last two shuffle before a cache that is empty after the restart.
    @parameterized.parameters(*range(6), 55, 56)
    def test_one_device(self, seed):
        check(self, [attempts(seed, util.one_device())])


@pytest.mark.slow
class SweepTest(parameterized.TestCase):
    @parameterized.parameters(range(6, SWEEP or 36))
    def test_more_seeds(self, seed):
        check(self, [attempts(seed, util.one_device())])

    def test_two_workers(self):
        seeds = range(SWEEP // 10 or 4)
        cases = {str(n): functools.partial(attempts, n) for n in seeds}
        workers = util.Workers(cases, timeout=3000)
        for seed in cases:
            with self.subTest(seed):
                check(self, workers.results(seed))


if __name__ == "__main__":
    absltest.main()
