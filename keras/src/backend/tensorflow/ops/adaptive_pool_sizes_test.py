from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats
from keras.src.backend.common.dimensions_test_util import trace
from keras.src.utils.module_utils import tensorflow as tf


class AdaptivePoolSizesTest(dimensions_test_util.TestCase):
    def pools(self, *args):
        return lambda x: [
            ops.adaptive_average_pool(x, *args),
            ops.adaptive_max_pool(x, *args),
        ]

    def test_lengths(self):
        self.assertLikeEager(
            self.pools(4, "channels_first"),
            *[floats(2, 3, n) for n in (3, 4, 7, 8, 13)],
        )

    def test_images_under_xla(self):
        self.assertLikeEager(
            self.pools((4, 3)), floats(2, 9, 11, 3), jit_compile=True
        )

    def test_volumes(self):
        self.assertLikeEager(self.pools(2), floats(1, 5, 4, 7, 3))

    def test_gradient_among_equal_elements(self):
        def gradient(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = self.pools((3, 2))(x)
            return tape.gradient(y, x)

        self.assertLikeEager(gradient, floats(2, 7, 5, 3).round())

    def test_output_shape_is_static(self):
        traced = trace(self.pools((4, 3)), (None, None, None, 2))
        for shape in traced.get_concrete_function().output_shapes:
            self.assertEqual(shape.as_list(), [None, 4, 3, 2])

    def test_output_size_of_another_rank(self):
        with self.assertRaisesRegex(ValueError, "one entry for each"):
            trace(self.pools((4,)), (2, None, None, 2)).get_concrete_function()
