"""Tests the warning of two real workers that make different batches."""

import functools
import os
import tempfile
import warnings

import numpy as np
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.backend.tensorflow import trainer


def setUpModule():
    util.split_cpu()


X, Y = util.arrays(12)
POLICIES = tf.data.experimental.AutoShardPolicy


def rows(x=X, y=Y):
    return tf.data.Dataset.from_tensor_slices((x, y))


def noisy(value):
    return value + tf.random.normal(tf.shape(value))


def with_policy(data, policy):
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = policy
    return data.with_options(options)


def from_files(folder):
    paths = [os.path.join(folder, name) for name in "ab"]
    for path, values in zip(paths, (range(8), range(8, 12))):
        np.savetxt(path, values)
    lines = tf.data.TextLineDataset(paths).map(tf.strings.to_number)
    return lines.map(lambda value: (value, value)).shuffle(4).batch(4)


def peeked(place):
    data = rows().shuffle(12, seed=1).map(lambda x, y: (noisy(x), y)).batch(6)
    if place:
        next(iter(data))
    return data


def generator(order):
    return ((X[part], Y[part]) for part in np.split(order, 3))


def labels(place):
    words = tf.ragged.constant([[str(i)] * (i % 3) for i in range(12)])
    return rows(y={"words": words}).shuffle(12, seed=place).batch(12)


def python_noise(x, y):
    return x, tf.numpy_function(np.random.permutation, [y], y.dtype)


def inputs(place, strategy, folder):
    """For each case, a function that gives its data, or all its arguments."""
    distribute = strategy.experimental_distribute_dataset
    own = rows().shard(2, place)
    return {
        "unseeded": lambda: rows().shuffle(12).batch(4),
        "unseeded_distributed": lambda: distribute(rows().shuffle(9).batch(12)),
        "files_by_rows": lambda: with_policy(from_files(folder), POLICIES.DATA),
        "peeked": lambda: peeked(place),
        "sliced": lambda: {"x": X[place::2], "y": Y[place::2], "batch_size": 6},
        "sharded": lambda: own.batch(6),
        "generator": lambda: generator(np.roll(np.arange(12), place)),
        "labels": lambda: labels(place),
        "batch_size": lambda: {"x": X, "batch_size": 4 + place},
        "fewer_batches": lambda: (
            rows().batch(4).take(3 - place).filter(lambda x, y: True)
        ),
        "long_epoch": lambda: {
            "x": own.batch(2).repeat(),
            "steps_per_epoch": 10**6,
        },
        # These are right.
        "augmented_inputs": lambda: peeked(0),
        "augmented_arrays": lambda: {"x": X + place, "y": Y, "batch_size": 5},
        "augmented_targets": lambda: (
            rows().map(tf.function(lambda x, y: (x, noisy(y)))).batch(12)
        ),
        "augmented_in_python": lambda: rows().batch(12).map(python_noise),
        "rounding": lambda: rows(y=Y * (1 + 1e-6 * place)).batch(12),
        "nan": lambda: rows(y=Y * np.nan).batch(12),
        "files": lambda: from_files(folder),
        "not_sharded": lambda: with_policy(
            own.shuffle(6).batch(6), POLICIES.OFF
        ),
        "from_function": lambda: strategy.distribute_datasets_from_function(
            lambda _: own.shuffle(6).batch(6)
        ),
        "part_of_a_pass": lambda: {
            "x": rows().shuffle(12, seed=1).batch(2).repeat().prefetch(place),
            "steps_per_epoch": 4,
            "steps_per_execution": 2,
        },
    }


def warned(name, strategy):
    tf.random.set_seed(None)
    with tempfile.TemporaryDirectory() as folder:
        kwargs = inputs(util.place(strategy), strategy, folder)[name]()
        if not isinstance(kwargs, dict):
            kwargs = {"x": kwargs}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            epochs = trainer.TFEpochIterator(strategy, **kwargs)
            run(epochs, 2 if name in TWICE else 1)
    return [str(w.message) for w in caught if "workers" in str(w.message)]


def run(epochs, count):
    """Takes the batches of `count` epochs, but leaves a long one early."""
    for _ in range(count):
        with epochs.catch_stop_iteration():
            for number, (*_, iterator) in enumerate(epochs):
                for _ in range(epochs.steps_per_execution):
                    next(iterator)
                if number == 9:
                    return


UNSEEDED = "`shuffle` has no seed on workers 0, 1"
TARGETS = "other targets on worker 1 than on worker 0"
WRONG = {
    "unseeded": UNSEEDED,
    "unseeded_distributed": UNSEEDED,
    "files_by_rows": UNSEEDED,
    "peeked": TARGETS,
    "sliced": TARGETS,
    "sharded": TARGETS,
    "generator": TARGETS,
    "labels": TARGETS,
    "long_epoch": TARGETS,
    "batch_size": "Batch 0 has 4 rows on worker 0; 5 rows on worker 1",
    "fewer_batches": "batches so far is 3 on worker 0; 2 on worker 1",
}
RIGHT = (
    *("augmented_inputs", "augmented_arrays", "augmented_targets"),
    *("augmented_in_python", "rounding", "nan", "files", "not_sharded"),
    *("from_function", "part_of_a_pass"),
)
TWICE = ("unseeded", "augmented_inputs", "part_of_a_pass")


class BatchesTest(parameterized.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.workers = util.Workers(
            {name: functools.partial(warned, name) for name in (*WRONG, *RIGHT)}
        )

    @parameterized.parameters(*WRONG)
    def test_all_workers_warn_once(self, name):
        for messages in self.workers.results(name):
            self.assertLen(messages, 1)
            self.assertRegex(messages[0], f"{WRONG[name]}.*seed=0")

    @parameterized.parameters(*RIGHT)
    def test_none_warns(self, name):
        self.assertEqual(self.workers.results(name), [[], []])


if __name__ == "__main__":
    absltest.main()
