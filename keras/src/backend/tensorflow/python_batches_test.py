"""Tests that replicas leave the arrays of a Python data source as they are."""

import numpy as np
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import layers
from keras.src import models
from keras.src.backend.tensorflow import distribute_test_util as util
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


class PythonBatchesTest(parameterized.TestCase):
    @parameterized.named_parameters(
        ("py_dataset", Views),
        ("generator", lambda x, y: (batch for batch in Views(x, y).batches)),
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


if __name__ == "__main__":
    absltest.main()
