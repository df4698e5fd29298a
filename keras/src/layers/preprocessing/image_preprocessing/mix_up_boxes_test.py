from keras.src import layers
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats
from keras.src.utils.module_utils import tensorflow as tf


def with_boxes(layer):
    def call(images):
        boxes = tf.constant([[[1.0, 2.0, 4.0, 5.0]], [[0.0, 1.0, 3.0, 3.0]]])
        boxes = {"boxes": boxes, "labels": tf.constant([[1.0], [2.0]])}
        return layer({"images": images, "bounding_boxes": boxes})

    return call


class MixUpBoxesTest(dimensions_test_util.TestCase):
    def test_like_eager(self):
        layer = layers.MixUp(seed=1, bounding_box_format="xyxy")
        self.assertLikeEager(with_boxes(layer), floats(2, 8, 9, 3), layer=layer)
