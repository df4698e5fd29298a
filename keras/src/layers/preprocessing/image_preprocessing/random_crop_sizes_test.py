import numpy as np

from keras.src import layers
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats
from keras.src.backend.common.dimensions_test_util import with_boxes
from keras.src.backend.common.stateless_scope import StatelessScope
from keras.src.utils.module_utils import tensorflow as tf


class RandomCropSizesTest(dimensions_test_util.TestCase):
    def test_large_and_small_images(self):
        layer = layers.RandomCrop(4, 5, seed=1, bounding_box_format="xyxy")
        self.assertLikeEager(
            with_boxes(layer),
            *[floats(2, *size, 3) for size in [(8, 9), (3, 9), (9, 5)]],
            layer=layer,
        )

    def test_two_calls_in_a_stateless_scope(self):
        layer = layers.RandomCrop(4, 5, seed=1)

        def two_views(x):
            with StatelessScope():
                return layer(x), layer(x)

        self.assertLikeEager(two_views, floats(8, 9, 3), floats(3, 9, 3))

    def test_dataset_of_varying_sizes(self):
        images = tf.data.Dataset.range(3, 8).map(lambda n: tf.ones([n, 9, 3]))
        cropped = images.map(layers.RandomCrop(4, 5, seed=1))
        self.assertEqual(cropped.element_spec.shape, (4, 5, 3))
        self.assertAllClose(next(iter(cropped.batch(5))), np.ones((5, 4, 5, 3)))
