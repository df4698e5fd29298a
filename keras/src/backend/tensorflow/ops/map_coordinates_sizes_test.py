import unittest

from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import RELEASE
from keras.src.backend.common.dimensions_test_util import floats
from keras.src.backend.common.dimensions_test_util import trace


class MapCoordinatesSizesTest(dimensions_test_util.TestCase):
    def test_fill_modes(self):
        modes = ["constant", "nearest", "wrap", "mirror", "reflect"]
        if RELEASE < (3, 16):  # One mode fails eagerly outside the array.
            modes.remove("constant" if RELEASE == (3, 8) else "mirror")
        self.assertLikeEager(
            lambda x, at: [
                ops.image.map_coordinates(x, at, i % 2, mode)
                for i, mode in enumerate(modes)
            ],
            (floats(4, 5), floats(2, 7) * 12 - 4),
            (floats(3, 2), floats(2, 6) * 12 - 4),
        )

    @unittest.skipIf(RELEASE < (3, 16), "It fails eagerly too.")
    def test_axis_of_size_one(self):
        mirror = trace(
            lambda x: ops.image.map_coordinates(
                x, [[-1.0, 0.0, 3.0]], 0, "mirror"
            ),
            (None,),
        )
        self.assertAllClose(mirror([7.0]), [7.0] * 3)

    def test_too_many_coordinates(self):
        self.assertFailsAtRunTime(
            "must equal 2",
            lambda x, at: ops.image.map_coordinates(x, at, 0),
            floats(4, 5),
            floats(3, 7),
        )
