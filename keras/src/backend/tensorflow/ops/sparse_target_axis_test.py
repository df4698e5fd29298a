from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats
from keras.src.backend.common.dimensions_test_util import ints


class SparseTargetAxisTest(dimensions_test_util.TestCase):
    def test_last_axis_of_one(self):
        self.assertLikeEager(
            ops.sparse_categorical_crossentropy, (ints(2, 1), floats(2, 9))
        )

    def test_longer_last_axis(self):
        self.assertFailsAtRunTime(
            "squeeze",
            ops.sparse_categorical_crossentropy,
            ints(2, 3),
            floats(2, 9),
        )
