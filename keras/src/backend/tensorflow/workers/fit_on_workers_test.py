"""Tests the patches for `fit` together, on two real worker processes."""

import functools
import random

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import layers
from keras.src import losses
from keras.src import models
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.trainers import data_adapters
from keras.src.trainers.data_adapters.py_dataset_adapter import PyDataset
from keras.src.utils import rng_utils


def setUpModule():
    util.split_cpu()


X, Y = util.arrays(13)


def compiled(strategy, **kwargs):
    with strategy.scope():
        model = util.dense_model(kernel_regularizer="l2")
        model.compile("sgd", "mse", metrics=["mae"], **kwargs)
    return model


def worker_index(strategy):
    resolver = getattr(strategy, "cluster_resolver", None)
    return resolver.task_id if resolver else None


def on_batch(strategy):
    model = compiled(strategy)
    logs = model.train_on_batch(X, Y)
    return logs, model.get_weights(), model.predict_on_batch(X)


def fewer_batches(strategy):
    """Worker 0 has five rows, worker 1 has two."""
    model, index = compiled(strategy), worker_index(strategy)
    if index is None:
        order = [0, 1, 5, 6, 2, 3, 4]
        batches = np.split(order, [4, 6])
        data = ((X[rows], Y[rows]) for rows in batches)
    else:
        own = slice(5, 7) if index else slice(5)
        rows = tf.data.Dataset.from_tensor_slices((X[own], Y[own]))
        data = strategy.distribute_datasets_from_function(
            lambda _: rows.batch(2)
        )
    return util.fit(model, data)


class Batches(PyDataset):
    def __len__(self):
        return 7

    def __getitem__(self, index):
        return X[2 * index :][:2], Y[2 * index :][:2]


def shuffled(threads, strategy):
    """Without learning, an epoch's loss is the mean over the rows it used."""
    model = compiled(strategy)
    model.optimizer.learning_rate = 0.0
    seed = worker_index(strategy) or 0
    tf.random.set_seed(seed)
    random.seed(seed)
    kwargs = {"x": X, "y": Y, "batch_size": 4}
    if threads is not None:
        kwargs = {"x": Batches(workers=threads)}
    return util.fit(model, shuffle=True, epochs=2, **kwargs)["epochs"]


def arrays(strategy):
    model = compiled(strategy)
    kwargs = {"shuffle": True, "epochs": 2, "validation_data": (X[:3], Y[:3])}
    trained = util.fit(model, X, Y, batch_size=6, **kwargs)
    return trained, model.predict(X, batch_size=6, verbose=0)


def dataset_in_steps(strategy):
    data = tf.data.Dataset.from_tensor_slices((X, Y)).batch(5)
    return util.fit(compiled(strategy, steps_per_execution=2), data)


def distributed_class_weights(strategy):
    with strategy.scope():
        model = util.dense_model()
        model.compile("sgd", losses.SparseCategoricalCrossentropy(True))
    data = tf.data.Dataset.from_tensor_slices((X, Y.argmax(1))).batch(6)
    if worker_index(strategy) is not None:
        data = strategy.experimental_distribute_dataset(data)
    return util.fit(model, data, class_weight={0: 1.0, 1: 3.0})


def generator(strategy):
    starts = range(0, 13, 3)
    return util.fit(
        compiled(strategy), ((X[i:][:3], Y[i:][:3]) for i in starts)
    )


def masks_and_class_weights(strategy):
    with strategy.scope():
        model = util.dense_model()
        loss = losses.SparseCategoricalCrossentropy(
            True, ignore_class=2, reduction="mean_with_sample_weight"
        )
        model.compile("sgd", loss)
    y = np.random.RandomState(0).randint(0, 3, 13)
    weights = {0: 1.0, 1: 3.0, 2: 1.0}
    return util.fit(model, X, y, batch_size=6, class_weight=weights)


def sparse(strategy):
    with strategy.scope():
        rng_utils.set_random_seed(0)
        inputs = layers.Input((4,), sparse=True)
        model = models.Model(inputs, layers.Dense(2)(inputs))
        model.compile("sgd", "mse")
    x = tf.sparse.from_dense(X * (X > 0))
    return util.fit(model, x, Y, batch_size=6)


FAST = {
    "on_batch": on_batch,
    "shuffled_arrays": functools.partial(shuffled, None),
    "fewer_batches": fewer_batches,
}
SLOW = {
    "arrays": arrays,
    "dataset_in_steps": dataset_in_steps,
    "distributed_class_weights": distributed_class_weights,
    "generator": generator,
    "masks_and_class_weights": masks_and_class_weights,
    "sparse": sparse,
    "shuffled_py_dataset": functools.partial(shuffled, 1),
    "shuffled_py_dataset_in_threads": functools.partial(shuffled, 2),
}


class WorkersTest(parameterized.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.workers = util.Workers(FAST)

    @parameterized.parameters(*FAST)
    def test_like_one_device(self, name):
        if name == "fewer_batches":
            data = util.mirrored(2).distribute_datasets_from_function(
                lambda _: tf.data.Dataset.range(2).batch(1)
            )
            if not data_adapters.is_tf_dataset(data):
                self.skipTest("This Keras takes no datasets from a function.")
        expected = FAST[name](util.one_device())
        for result in self.workers.results(name):
            util.assert_same(result, expected)


@pytest.mark.slow
class MoreWorkersTest(parameterized.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.workers = util.Workers(SLOW)

    @parameterized.parameters(*SLOW)
    def test_like_one_device(self, name):
        expected = SLOW[name](util.one_device())
        for result in self.workers.results(name):
            util.assert_same(result, expected)


if __name__ == "__main__":
    absltest.main()
