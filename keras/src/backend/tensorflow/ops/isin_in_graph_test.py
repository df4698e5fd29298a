import numpy as np

from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import ints
from keras.src.backend.common.dimensions_test_util import trace


class IsinInGraphTest(dimensions_test_util.TestCase):
    def test_like_numpy(self):
        x = ints(2, 3)
        for invert in (False, True):
            isin = trace(
                lambda x, y, invert=invert: ops.isin(x, y, invert=invert),
                x,
                ints(4),
            )
            for y in (ints(4), ints(0)):
                self.assertAllClose(isin(x, y), np.isin(x, y, invert=invert))
