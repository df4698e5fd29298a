import numpy as np

from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats
from keras.src.backend.common.dimensions_test_util import ints
from keras.src.utils.module_utils import tensorflow as tf


class DigitizeTensorBinsTest(dimensions_test_util.TestCase):
    def test_values_on_and_between_the_edges(self):
        x, bins = ints(3, 4), np.array([1, 3, 3, 7.5], "float32")
        self.assertLikeEager(ops.digitize, (x, bins), (x.T, bins[:2]))
        self.assertLikeEager(ops.digitize, (x, bins), jit_compile=True)

    def test_captured_bins(self):
        bins = tf.constant([0.2, 0.6])
        self.assertLikeEager(lambda x: ops.digitize(x, bins), floats(5))

    def test_sparse_and_ragged(self):
        self.assertLikeEager(
            lambda x, bins: [
                ops.digitize(tf.sparse.from_dense(x), bins).values,
                ops.digitize(tf.RaggedTensor.from_tensor(x), bins).values,
            ],
            (floats(2, 3), np.sort(floats(3))),
        )

    def test_unsorted_bins(self):
        self.assertFailsAtRunTime(
            "sorted", ops.digitize, floats(2), np.array([2.0, 1.0])
        )
