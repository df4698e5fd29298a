from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats


class LstsqSizesTest(dimensions_test_util.TestCase):
    def test_tall_and_wide(self):
        self.assertLikeEager(
            ops.lstsq,
            (floats(5, 3), floats(5, 2)),
            (floats(2, 4), floats(2, 1)),
        )

    def test_one_side_static(self):
        self.assertLikeEager(
            ops.lstsq, (floats(5, 3), floats(5)), shapes=[(5, 3), (None,)]
        )

    def test_in_a_session(self):
        self.assertLikeEagerInSession(
            lambda a: ops.lstsq(a, a[:, 0]), floats(5, 3)
        )

    def test_mismatch(self):
        self.assertFailsAtRunTime(
            "must match|size-incompatible", ops.lstsq, floats(5, 3), floats(4)
        )
