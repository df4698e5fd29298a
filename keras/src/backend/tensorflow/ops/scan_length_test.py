from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats


class ScanLengthTest(dimensions_test_util.TestCase):
    def test_two_sequences(self):
        self.assertLikeEager(
            lambda *xs: ops.scan(
                lambda c, x: (c + x[0], c * x[1]), xs[0][0], xs
            ),
            (floats(4, 2), floats(4, 2) + 1),
            (floats(3, 5), floats(3, 5)),
        )
