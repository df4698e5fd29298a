import unittest

from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import RELEASE
from keras.src.backend.common.dimensions_test_util import floats


class ReshapeSizesTest(dimensions_test_util.TestCase):
    def test_layer_normalization(self):
        self.assertLikeEager(
            lambda x, gamma: ops.layer_normalization(x, gamma, gamma, axis=1),
            (floats(2, 3, 4), floats(3)),
            (floats(3, 5, 2), floats(5)),
        )

    @unittest.skipIf(RELEASE < (3, 16), "Patched from Keras 3.16.")
    def test_nanquantile(self):
        self.assertLikeEager(
            lambda x, q: ops.nanquantile(x, q, axis=1),
            (floats(2, 5), floats(3)),
        )
