from keras.src import layers
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats


class EqualizationChannelsTest(dimensions_test_util.TestCase):
    def test_like_eager(self):
        for data_format in ("channels_last", "channels_first"):
            self.assertLikeEager(
                layers.Equalization(bins=4, data_format=data_format),
                255 * floats(2, 3, 5, 2),
                255 * floats(1, 4, 6, 1),
            )
