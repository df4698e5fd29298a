"""Tests that replicas leave the arrays of a Python data source as they are."""

import sys
from unittest import mock

import numpy as np
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import layers
from keras.src import models
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.backend.tensorflow import trainer
from keras.src.trainers.data_adapters import generator_data_adapter
from keras.src.trainers.data_adapters.py_dataset_adapter import PyDataset


def setUpModule():
    util.split_cpu()


def aligned(array):
    """A copy that TensorFlow can take as it is, row by row."""
    memory = np.zeros(array.nbytes + 64, "uint8")
    start = -memory.ctypes.data % 64
    copy = memory[start:][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[:] = array
    return copy


class Views(PyDataset):
    def __init__(self, x, y):
        super().__init__()
        pairs = zip(np.split(x, 40), np.split(y, 40))
        self.batches = [({"x": x}, y) for x, y in pairs]

    def __len__(self):
        return len(self.batches)

    def __getitem__(self, index):
        return self.batches[index]


def from_generator(x, y):
    batches = Views(x, y).batches
    spec = tf.TensorSpec((None, 16))
    return tf.data.Dataset.from_generator(
        lambda: batches, output_signature=({"x": spec}, spec)
    )


def from_numpy_function(x, y):
    def load(i):
        rows = lambda i: (x[4 * i :][:4], y[4 * i :][:4])  # noqa: E731
        pair = tf.numpy_function(rows, [i], ["float32"] * 2)
        features, targets = (tf.ensure_shape(z, (4, 16)) for z in pair)
        return {"x": features}, targets

    return tf.data.Dataset.range(40).map(load).prefetch(1)


def cut_again(x, y):
    return from_generator(x, y).map(lambda x, y: ({"x": x["x"][:2]}, y[:2]))


def behind_another_dataset(x, y):
    inner = from_generator(x, y)
    outer = tf.data.Dataset.from_tensors(inner).flat_map(lambda inner: inner)
    outer.inner = inner  # Its generator goes when it does.
    return outer


def behind_a_legacy_function(x, y):
    inner = from_generator(x, y)
    outer = tf.compat.v1.data.Dataset.range(1).flat_map(lambda _: inner)
    return outer.map_with_legacy_function(lambda x, y: (x, y))


def first_batch(source, strategy):
    """The features that the replicas get first, put together again."""
    epochs = trainer.TFEpochIterator(x=source, distribute_strategy=strategy)
    batch = next(iter(epochs._get_iterator()))
    parts = strategy.experimental_local_results(batch)
    return np.concatenate([tf.nest.flatten(part)[0] for part in parts])


class PythonBatchesTest(parameterized.TestCase):
    def setUp(self):
        super().setUp()
        # A TensorFlow that copies such batches itself would hide Keras's part.
        own = sys.modules.get("tensorflow.python.distribute.borrowed_batches")
        if own:
            self.enter_context(mock.patch.object(own, "unshared", lambda x: x))

    @parameterized.named_parameters(
        ("py_dataset", Views),
        ("generator", lambda x, y: (batch for batch in Views(x, y).batches)),
        ("from_generator", from_generator),
        ("numpy_function", from_numpy_function),
        ("behind_another_dataset", behind_another_dataset),
        ("behind_a_legacy_function", behind_a_legacy_function),
    )
    def test_arrays_are_not_overwritten(self, source):
        originals = np.random.RandomState(0).randn(2, 160, 16).astype("float32")

        def case(strategy):
            with strategy.scope():
                inputs = layers.Input((16,), name="x")
                dense = layers.Dense(16, kernel_initializer="identity")
                model = models.Model({"x": inputs}, dense(inputs))
                # A single step can get its batch as an argument, which is safe.
                model.compile("sgd", "mse", steps_per_execution=2)
            x, y = arrays = aligned(originals)
            weights = util.fit(model, source(x, y))["weights"]
            np.testing.assert_array_equal(arrays, originals)
            return weights

        util.assert_like_one_device(case)

    def test_pieces_that_a_pipeline_cuts_are_not_overwritten(self):
        originals = np.random.RandomState(0).randn(2, 160, 16).astype("float32")
        arrays, strategy = aligned(originals), util.mirrored(2)
        with strategy.scope():
            inputs = layers.Input((16,), name="x")
            model = models.Model({"x": inputs}, layers.Dense(16)(inputs))
            model.compile("sgd", "mse", steps_per_execution=2)
        util.fit(model, cut_again(*arrays))
        np.testing.assert_array_equal(arrays, originals)

    def test_pipelines_that_borrow_nothing_get_no_stage(self):
        source = from_generator(*np.zeros((2, 160, 16), "float32"))
        for dataset in (
            source.batch(2).map(lambda x, y: (x, y[:1])).prefetch(1),
            source.padded_batch(2),
            source.cache(),
            tf.data.Dataset.from_tensors(tf.ragged.constant([[1], []])).map(
                lambda x: x + 1
            ),
            tf.data.Dataset.from_tensors(tf.ones((4, 2))).repeat(3),
        ):
            epochs = trainer.TFEpochIterator(
                x=dataset, distribute_strategy=util.mirrored(2)
            )
            distributed = epochs._distributed_dataset
            self.assertIs(distributed._original_dataset, dataset)

    def test_an_adapter_may_distribute_its_own_dataset(self):
        class Distributing(generator_data_adapter.GeneratorDataAdapter):
            def get_tf_dataset(self):
                dataset = super().get_tf_dataset()
                return strategy.experimental_distribute_dataset(dataset)

        strategy = util.mirrored(2)
        x, _ = util.arrays(4)
        adapter = Distributing(batch for batch in [(x,)])
        np.testing.assert_array_equal(first_batch(adapter, strategy), x)

    @parameterized.parameters(
        "bfloat16", "bool", "complex64", "float8_e4m3fn", "uint64"
    )
    def test_any_dtype_reaches_the_replicas(self, dtype):
        x = np.eye(4).astype(tf.as_dtype(dtype).as_numpy_dtype)
        batches = (batch for batch in [(x,)])
        np.testing.assert_array_equal(first_batch(batches, util.mirrored(2)), x)


if __name__ == "__main__":
    absltest.main()
