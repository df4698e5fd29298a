from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats


class InnerRanksTest(dimensions_test_util.TestCase):
    def test_either_side(self):
        self.assertLikeEager(
            lambda x: [ops.inner(x, 2.0), ops.inner(2.0, x)], floats(2, 3)
        )

    def test_under_xla(self):
        self.assertLikeEager(
            ops.inner, (floats(2, 3, 4), floats(4)), jit_compile=True
        )
