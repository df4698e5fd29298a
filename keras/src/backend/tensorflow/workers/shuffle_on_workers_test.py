"""Tests shuffled epochs on two real workers that are seeded differently."""

import functools
import random

import numpy as np
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.backend.tensorflow import trainer
from keras.src.trainers.data_adapters.array_data_adapter import ArrayDataAdapter
from keras.src.trainers.data_adapters.py_dataset_adapter import PyDataset


def setUpModule():
    util.split_cpu()


ROWS = np.arange(16.0)


class Batches(PyDataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return (ROWS[2 * index :][:2],)


def own_rows(threads, strategy):
    """The rows that this worker gets, by epoch and step."""
    seed = strategy.cluster_resolver.task_id
    tf.random.set_seed(seed)
    random.seed(seed)
    kwargs = {"x": ROWS, "batch_size": 2}
    if threads is not None:
        kwargs = {"x": Batches(workers=threads)}
    epochs = trainer.TFEpochIterator(strategy, shuffle=True, **kwargs)

    def row(iterator):
        batch = strategy.experimental_local_results(next(iterator))
        return float(tf.nest.flatten(batch)[0][0])

    result = [[row(step[-1]) for step in epochs] for _ in range(2)]
    epochs.reset()
    return result


CASES = {
    "arrays": functools.partial(own_rows, None),
    "py_dataset": functools.partial(own_rows, 1),
    "py_dataset_in_threads": functools.partial(own_rows, 2),
}


class ShuffleOnWorkersTest(parameterized.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.workers = util.Workers(CASES)

    @parameterized.parameters(*CASES)
    def test_each_epoch_has_every_row_once(self, name):
        epochs = np.concatenate(self.workers.results(name), axis=1)
        util.assert_same(np.sort(epochs), np.stack([ROWS, ROWS]))

    @parameterized.parameters(*CASES)
    def test_each_epoch_has_a_new_order(self, name):
        if name == "arrays" and hasattr(ArrayDataAdapter, "_tf_shuffle"):
            self.skipTest("Keras 3.16 repeats an order, on one device too.")
        for first, second in self.workers.results(name):
            self.assertNotEqual(first, second)


if __name__ == "__main__":
    absltest.main()
