from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats


class CropAndPadSizesTest(dimensions_test_util.TestCase):
    def crop(self, x):
        return ops.image.crop_images(x, 1, 2, 2, 0)

    def pad(self, x):
        return ops.image.pad_images(x, 1, 2, target_height=8, target_width=9)

    def test_like_eager(self):
        for fn in (self.crop, self.pad):
            self.assertLikeEager(fn, floats(2, 5, 6, 3), floats(1, 7, 4, 2))

    def test_too_small_to_crop(self):
        # A size of -1 would mean "all the rest" to TensorFlow.
        self.assertFailsAtRunTime(
            "target_height must be >= 0", self.crop, floats(2, 6, 3)
        )

    def test_too_large_to_pad(self):
        self.assertFailsAtRunTime(
            ">= 0|non-negative", self.pad, floats(9, 6, 3)
        )
