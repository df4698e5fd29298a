from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats


class AssociativeScanXlaTest(dimensions_test_util.TestCase):
    def test_lengths(self):
        for length, axis in [(4, 0), (5, -2), (8, 0)]:
            self.assertLikeEager(
                lambda x, axis=axis: ops.associative_scan(
                    ops.add, x, axis=axis
                ),
                floats(length, 2),
                shapes=[(length, None)],
                jit_compile=True,
            )
