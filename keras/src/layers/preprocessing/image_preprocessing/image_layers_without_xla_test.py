from keras.src import layers
from keras.src import models
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats


class ImageLayersWithoutXlaTest(dimensions_test_util.TestCase):
    def check(self, name):
        if not hasattr(layers, name):
            self.skipTest("Not in this release.")
        model = models.Sequential([getattr(layers, name)(), layers.Dense(1)])
        with self.assertWarnsRegex(UserWarning, "jit_compile"):
            model.compile("sgd", "mse", jit_compile=True)
        self.assertFalse(model.jit_compile)
        model.train_on_batch(floats(2, 8, 9, 1), floats(2, 8, 9, 1))

    def test_mix_up(self):
        self.check("MixUp")

    def test_cut_mix(self):
        self.check("CutMix")

    def test_random_elastic_transform(self):
        self.check("RandomElasticTransform")
