from keras.src import layers
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats
from keras.src.backend.common.dimensions_test_util import trace
from keras.src.backend.common.dimensions_test_util import with_boxes
from keras.src.utils.module_utils import tensorflow as tf


class CenterCropSizesTest(dimensions_test_util.TestCase):
    def test_large_and_small_images(self):
        layer = layers.CenterCrop(4, 5, bounding_box_format="xyxy")
        self.assertLikeEager(
            with_boxes(layer),
            *[floats(2, *size, 3) for size in [(8, 9), (3, 9), (9, 4), (4, 5)]],
        )

    def test_under_xla(self):
        self.assertLikeEager(
            layers.CenterCrop(4, 5, data_format="channels_first"),
            floats(3, 8, 9),
            floats(3, 3, 9),
            jit_compile=True,
        )

    def test_gradient_under_xla(self):
        layer = layers.CenterCrop(4, 5)

        def gradient(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = layer(x) ** 2
            return tape.gradient(y, x)

        self.assertLikeEager(gradient, floats(2, 8, 9, 3), jit_compile=True)

    def test_output_shape_is_static(self):
        traced = trace(layers.CenterCrop(4, 5), (None, None, 3))
        self.assertEqual(
            traced.get_concrete_function().output_shapes, (4, 5, 3)
        )
