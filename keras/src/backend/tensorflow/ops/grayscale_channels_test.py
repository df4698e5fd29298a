from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats


class GrayscaleChannelsTest(dimensions_test_util.TestCase):
    def test_one_or_three(self):
        self.assertLikeEager(
            ops.image.rgb_to_grayscale, floats(4, 5, 3), floats(2, 6, 1)
        )

    def test_two_under_xla(self):
        self.assertFailsUnderXla(
            "channel size", ops.image.rgb_to_grayscale, floats(2, 5, 2)
        )

    def test_four(self):
        self.assertFailsAtRunTime(
            "channel size|incompatible",
            ops.image.rgb_to_grayscale,
            floats(2, 5, 4),
        )
