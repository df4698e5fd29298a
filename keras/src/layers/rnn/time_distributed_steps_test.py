import numpy as np

from keras.src import layers
from keras.src import models
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats
from keras.src.utils.module_utils import tensorflow as tf


class TimeDistributedStepsTest(dimensions_test_util.TestCase):
    def model(self):
        layer = layers.TimeDistributed(layers.Dense(2))
        return models.Sequential([layers.Input((None, 3)), layer])

    def test_predict_keeps_every_step(self):
        model = self.model()
        for steps in (7, 5, 6, 1):
            x = floats(2, steps, 3)
            self.assertAllClose(model.predict(x, verbose=0), model(x))

    def test_gradient(self):
        model = self.model()

        def gradient(x):
            with tf.GradientTape() as tape:
                y = model(x) ** 2
            return y, tape.gradient(y, model.trainable_weights)

        for jit_compile in (False, True):
            self.assertLikeEager(
                gradient,
                floats(2, 5, 3),
                shapes=[(None, None, 3)],
                jit_compile=jit_compile,
            )

    def test_mask(self):
        layer = layers.TimeDistributed(layers.GlobalAveragePooling1D())
        mask = np.arange(40).reshape(2, 5, 4) % 3 > 0
        self.assertLikeEager(
            lambda x: layer(x, mask=tf.constant(mask)),
            floats(2, 5, 4, 3),
            shapes=[(2, None, 4, 3)],
        )
