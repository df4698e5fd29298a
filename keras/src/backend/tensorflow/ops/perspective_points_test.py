import numpy as np

from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats


class PerspectivePointsTest(dimensions_test_util.TestCase):
    def test_like_eager(self):
        start = np.array([[0, 0], [4, 0], [0, 4], [4, 4]], "float32")
        self.assertLikeEager(
            ops.image.perspective_transform,
            (floats(5, 6, 3), start, start + floats(4, 2)),
        )

    def test_five_points(self):
        self.assertFailsAtRunTime(
            "Invalid .*_points",
            ops.image.perspective_transform,
            floats(5, 6, 3),
            floats(5, 2),
            floats(5, 2) ** 2,
        )
