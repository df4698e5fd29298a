"""Tests that two real workers train on each row of an unseeded shuffle once."""

import functools
import os
import tempfile
import warnings

import numpy as np
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import callbacks
from keras.src import models
from keras.src.backend.tensorflow import distribute_test_util as util

ROWS = 64
Dataset = tf.data.Dataset


class Reader(models.Model):
    """Notes this worker's rows of each epoch."""

    def __init__(self):
        super().__init__()
        self.compile(None)
        self.train_function = self.test_function = self.read
        self.seen = np.empty(4, object)
        self.count = -1

    def _maybe_symbolic_build(self, iterator):
        pass

    def turn(self, *_):
        self.count += 1
        self.seen[self.count] = []

    def read(self, iterator):
        (own,) = self.distribute_strategy.experimental_local_results(
            next(iterator)
        )
        self.seen[self.count] += own.numpy().tolist()
        return {}


def rows():
    return Dataset.range(ROWS)


def from_files(folder, policy):
    paths = [os.path.join(folder, name) for name in "ab"]
    for path, values in zip(paths, np.arange(ROWS).reshape(2, -1)):
        np.savetxt(path, values)
    options = tf.data.Options()
    policies = tf.data.experimental.AutoShardPolicy
    options.experimental_distribute.auto_shard_policy = policies[policy]
    lines = tf.data.TextLineDataset(paths).map(tf.strings.to_number)
    return lines.shuffle(ROWS).batch(16).with_options(options)


def numbered():
    return rows().shuffle(ROWS).enumerate().map(lambda _, row: row).batch(16)


def with_a_partner():
    pairs = Dataset.zip((rows().shuffle(9), rows().shuffle(9)))
    return pairs.map(lambda row, _: row).batch(16)


def sampled():
    halves = [Dataset.range(32), Dataset.range(32, ROWS)]
    return Dataset.sample_from_datasets(halves).batch(16)


def with_resources():
    keys, zero = tf.range(ROWS, dtype=tf.int64), tf.Variable(0, dtype=tf.int64)
    pairs = tf.lookup.KeyValueTensorInitializer(keys, keys)
    table = tf.lookup.StaticHashTable(pairs, -1)
    data = rows().shuffle(ROWS).map(lambda row: table[row] + keys[0] + zero, 2)
    return data.batch(16)


INPUTS = {
    "with_resources": lambda *_: with_resources(),
    "shuffled": lambda *_: rows().shuffle(ROWS).batch(16).prefetch(1),
    "twice": lambda *_: rows().shuffle(9).shuffle(9, 1).batch(8).shuffle(4),
    "distributed": lambda strategy, _: strategy.experimental_distribute_dataset(
        rows().shuffle(ROWS).batch(16)
    ),
    "numbered": lambda *_: numbered(),
    "with_a_partner": lambda *_: with_a_partner(),
    "sampled": lambda *_: sampled(),
    "files_by_rows": lambda _, folder: from_files(folder, "DATA"),
    "own_files": lambda _, folder: from_files(folder, "AUTO"),
}


def split(*_):
    data = rows().shuffle(ROWS, reshuffle_each_iteration=False)
    return data.take(48).batch(16), data.skip(48).batch(16)


def epochs(name, strategy):
    tf.random.set_seed(None)
    with strategy.scope():
        model = Reader()
    turns = callbacks.LambdaCallback(model.turn, on_test_begin=model.turn)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("error", "The workers do not see")
        data = INPUTS.get(name, split)(strategy, folder)
        x, validation = data if name == "split" else (data, None)
        model.fit(x, None, None, 2, 0, [turns], 0, validation, shuffle=False)
    return model.seen.tolist()


class SeedsTest(parameterized.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        names = *INPUTS, "split"
        cases = {name: functools.partial(epochs, name) for name in names}
        cls.workers = util.Workers(cases)

    @parameterized.parameters(*INPUTS)
    def test_each_row_once_and_in_a_new_order(self, name):
        first, second = self.workers.results(name)
        for epoch in range(2):
            self.assertCountEqual(first[epoch] + second[epoch], range(ROWS))
        self.assertNotEqual(first[0], first[1])

    def test_workers_with_their_own_files_keep_their_own_order(self):
        first, second = self.workers.results("own_files")
        self.assertNotEqual(first[0], [row - 32 for row in second[0]])

    def test_the_halves_of_a_fixed_order_stay_apart(self):
        seen = [a + b for a, b in zip(*self.workers.results("split"))]
        self.assertCountEqual(seen[0] + seen[1], range(ROWS))
        self.assertEqual(seen[:2], seen[2:])


if __name__ == "__main__":
    absltest.main()
