import numpy as np
import pytest

from keras.src import layers
from keras.src import models
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats
from keras.src.utils.module_utils import tensorflow as tf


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

    def test_aug_mix(self):
        if not hasattr(layers, "AugMix"):
            self.skipTest("Not in this release.")
        self.assertFalse(layers.AugMix().supports_jit)

    def check_claim(self, layer):
        """It claims XLA if, and only if, this TensorFlow compiles it."""
        images = floats(2, 8, 9, 3)
        call = tf.function(lambda x: layer(x, training=True), jit_compile=True)
        if all(x.supports_jit for x in layer._flatten_layers()):
            self.assertEqual(tuple(call(images).shape), images.shape)
        else:
            with self.assertRaisesRegex(tf.errors.OpError, "Projective"):
                call(images)

    def test_random_rotation(self):
        self.check_claim(layers.RandomRotation(0.2))

    def test_equalization_after_a_transform(self):
        """The transform no longer keeps XLA away from the other layers."""
        turn = layers.RandomRotation((0.25, 0.25), interpolation="nearest")
        equalize, images = layers.Equalization(bins=4), 255 * floats(2, 8, 8, 1)
        if not turn.supports_jit:
            self.skipTest("This TensorFlow does not compile transforms.")

        def call(x):
            return equalize(turn(x, training=True))

        compiled = tf.function(call, jit_compile=True)
        np.testing.assert_allclose(compiled(images), call(images), atol=1e-3)
        # This raises if XLA needs the values, and so compiles for each batch.
        compiled.experimental_get_compiler_ir(tf.TensorSpec(images.shape))()

    @pytest.mark.slow
    def test_other_transforms(self):
        self.check_claim(layers.RandomShear(0.2, 0.2))
        self.check_claim(layers.RandomTranslation(0.2, 0.2))
        self.check_claim(layers.RandomZoom(0.2))
        if hasattr(layers, "RandomPerspective"):
            self.check_claim(layers.RandomPerspective())
        self.check_claim(layers.RandAugment())
