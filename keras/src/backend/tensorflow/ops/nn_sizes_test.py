import unittest

from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats
from keras.src.backend.common.dimensions_test_util import ints
from keras.src.utils.module_utils import tensorflow as tf


class NnSizesTest(dimensions_test_util.TestCase):
    def test_batch_normalization(self):
        self.assertLikeEager(
            lambda x, mean: ops.batch_normalization(x, mean, mean, 1),
            (floats(2, 3, 4), floats(3)),
            (floats(3, 5, 2), floats(5)),
        )

    def test_sparse_encodings(self):
        self.assertLikeEager(
            lambda x: [
                tf.sparse.to_dense(encode(x, 9, sparse=True))
                for encode in (ops.one_hot, ops.multi_hot)
            ],
            ints(2, 3),
            ints(4, 5),
        )

    @unittest.skipUnless(hasattr(ops, "unfold"), "Not in this release.")
    def test_unfold(self):
        self.assertLikeEager(
            lambda x: ops.unfold(x, (2, 3), padding=1, stride=2),
            floats(2, 3, 5, 6),
            floats(1, 2, 7, 4),
        )

    @unittest.skipUnless(hasattr(ops, "fold"), "Not in this release.")
    def test_fold(self):
        self.assertLikeEager(
            lambda x: ops.fold(x, (3, 4), (1, 2)),
            floats(2, 4, 9),
            floats(3, 6, 9),
        )
