import numpy as np

from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats
from keras.src.backend.common.dimensions_test_util import trace


class BartlettInGraphTest(dimensions_test_util.TestCase):
    def test_like_numpy(self):
        bartlett = trace(lambda x: ops.bartlett(ops.shape(x)[0]), (None,))
        for length in (1, 2, 5):
            self.assertAllClose(bartlett(floats(length)), np.bartlett(length))
        self.assertEqual(bartlett(floats(0)).shape, (0,))
