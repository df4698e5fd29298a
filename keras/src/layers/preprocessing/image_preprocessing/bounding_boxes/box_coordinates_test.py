from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats
from keras.src.layers.preprocessing.image_preprocessing.bounding_boxes import (
    converters,
)


class BoxCoordinatesTest(dimensions_test_util.TestCase):
    def convert(self, boxes):
        return converters.convert_format(boxes, "xyxy", "xywh")

    def test_like_eager(self):
        self.assertLikeEager(self.convert, floats(2, 3, 4))

    def test_eight_coordinates(self):
        self.assertFailsAtRunTime("dimension of 4", self.convert, floats(2, 8))
        self.assertFailsUnderXla("dimension of 4", self.convert, floats(2, 8))
