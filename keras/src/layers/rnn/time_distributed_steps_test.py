import unittest

import numpy as np

from keras.src import layers
from keras.src import models
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import RELEASE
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

    def test_training(self):
        x, y, weights = floats(2, 5, 3), floats(2, 5, 2), []
        start = self.model().get_weights()
        for run_eagerly in (True, False):
            model = self.model()
            model.set_weights(start)
            model.compile("sgd", "mse", run_eagerly=run_eagerly)
            data = tf.data.Dataset.range(3, 6).map(
                lambda n: (tf.constant(x)[:, :n], tf.constant(y)[:, :n])
            )
            model.fit(data, shuffle=False, verbose=0)
            weights.append(model.get_weights()[0])
        self.assertAllClose(*weights)

    def test_export(self):
        model, path, x = self.model(), self.get_temp_dir(), floats(2, 7, 3)
        model.export(path, verbose=False)
        loaded = tf.saved_model.load(path)
        self.assertAllClose(loaded.serve(x), model(x))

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

    @unittest.skipIf(RELEASE < (3, 9), "A mask needs static dimensions there.")
    def test_mask(self):
        layer = layers.TimeDistributed(layers.GlobalAveragePooling1D())
        mask = np.arange(40).reshape(2, 5, 4) % 3 > 0
        self.assertLikeEager(
            lambda x: layer(x, mask=tf.constant(mask)),
            floats(2, 5, 4, 3),
            shapes=[(2, None, 4, 3)],
        )
