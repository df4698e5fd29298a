import unittest

from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import RELEASE
from keras.src.backend.common.dimensions_test_util import floats


class PatchesSizesTest(dimensions_test_util.TestCase):
    def test_extract(self):
        self.assertLikeEager(
            lambda x: ops.image.extract_patches(x, (2, 3)),
            floats(2, 5, 6, 3),
            floats(1, 4, 7, 2),
        )

    @unittest.skipUnless(
        hasattr(ops.image, "extract_patches_3d"), "Not in this release."
    )
    def test_extract_3d(self):
        self.assertLikeEager(
            lambda x: ops.image.extract_patches_3d(x, 2), floats(1, 4, 5, 6, 3)
        )

    @unittest.skipIf(RELEASE < (3, 16), "Patched from Keras 3.16.")
    def test_reconstruct(self):
        self.assertLikeEager(
            lambda x: ops.image.reconstruct_patches(x, (2, 2)),
            floats(2, 3, 5, 8),
            floats(1, 4, 2, 4),
        )
