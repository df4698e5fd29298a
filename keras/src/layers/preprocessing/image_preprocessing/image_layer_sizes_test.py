import unittest

from keras.src import layers
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats
from keras.src.backend.common.dimensions_test_util import with_boxes

CLAHE = "ContrastLimitedAdaptiveHistogramEqualization"


class ImageLayerSizesTest(dimensions_test_util.TestCase):
    def check(self, layer):
        self.assertLikeEager(
            layer,
            255 * floats(2, 8, 9, 3),
            255 * floats(3, 7, 6, 3),
            layer=layer,
            tolerance=1e-3,
        )

    def test_cut_mix(self):
        self.check(layers.CutMix(seed=1))

    def test_random_erasing(self):
        self.check(layers.RandomErasing((1.0, 1.0), seed=1))

    def test_random_perspective(self):
        self.check(layers.RandomPerspective((1.0, 1.0), seed=1))

    def test_random_zoom_with_boxes(self):
        layer = layers.RandomZoom(0.3, seed=1, bounding_box_format="xyxy")
        self.assertLikeEager(with_boxes(layer), floats(2, 8, 9, 3), layer=layer)

    @unittest.skipUnless(hasattr(layers, "Mosaic"), "Not in this release.")
    def test_mosaic(self):
        self.check(layers.Mosaic(seed=1))

    @unittest.skipUnless(hasattr(layers, CLAHE), "Not in this release.")
    def test_clahe(self):
        self.check(getattr(layers, CLAHE)(tile_grid_size=(2, 3)))
