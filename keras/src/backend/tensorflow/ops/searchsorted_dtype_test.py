import numpy as np

from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats


class SearchsortedDtypeTest(dimensions_test_util.TestCase):
    def test_like_eager(self):
        self.assertLikeEager(ops.searchsorted, (np.sort(floats(5)), floats(3)))
