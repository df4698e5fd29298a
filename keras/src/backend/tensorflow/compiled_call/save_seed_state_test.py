"""Tests SavedModels of functions that draw from a layer's `SeedGenerator`."""

import numpy as np
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import layers
from keras.src import models
from keras.src.backend.tensorflow.compiled_call import layers_test_util as util

X = np.ones((4, 8), "float32")


def sequential():
    return models.Sequential([layers.Input((8,)), layers.Dropout(0.5, seed=1)])


def functional():
    inputs = layers.Input((8,))
    return models.Model(inputs, layers.GaussianNoise(1.0, seed=1)(inputs))


def subclassed():
    return util.wrap(sequential(), compiled=False)


class Module(tf.Module):
    def __init__(self, model):
        self.model = model

    @tf.function(input_signature=[tf.TensorSpec([None, 8])])
    def train(self, x):
        return util.in_mode(self.model, x, True)


class SaveSeedStateTest(util.TestCase):
    @parameterized.parameters(sequential, functional, subclassed)
    def test_loaded_function_continues_the_draws(self, make):
        module, path = Module(make()), self.get_temp_dir()
        module.model(X, training=True)
        tf.saved_model.save(module, path)
        loaded = tf.saved_model.load(path)
        draws = [loaded.train(X) for _ in range(2)]
        self.assertNotAllClose(*draws)
        self.assertAllClose(draws, [module.train(X) for _ in range(2)])

    def test_checkpoints_keep_their_keys(self):
        path = tf.train.Checkpoint(sequential()).save(self.get_temp_dir() + "/")
        keys = [key for key, _ in tf.train.list_variables(path)]
        self.assertEqual([key for key in keys if "seed" in key], [])


if __name__ == "__main__":
    absltest.main()
