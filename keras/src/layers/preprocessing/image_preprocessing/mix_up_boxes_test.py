from keras.src import layers
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats
from keras.src.backend.common.dimensions_test_util import with_boxes


class MixUpBoxesTest(dimensions_test_util.TestCase):
    def test_like_eager(self):
        layer = layers.MixUp(seed=1, bounding_box_format="xyxy")
        self.assertLikeEager(with_boxes(layer), floats(2, 8, 9, 3), layer=layer)
