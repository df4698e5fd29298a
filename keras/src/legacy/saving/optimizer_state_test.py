"""Tests that a model from an `.h5` file trains on as the saved one does."""

import numpy as np
from absl import logging
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import layers
from keras.src import losses
from keras.src import models
from keras.src import optimizers
from keras.src import testing
from keras.src.saving import saving_api

X = np.float32([[1, 2], [3, -4]])


class OptimizerStateTest(testing.TestCase, parameterized.TestCase):
    def trained(self, optimizer, steps):
        dense = [layers.Dense(2), layers.Dense(2)]
        model = models.Sequential([layers.Input((2,)), *dense])
        model.compile(optimizer, losses.MeanSquaredError(), run_eagerly=True)
        for _ in range(steps):
            model.train_on_batch(X, X)
        return model

    def reloaded(self, model):
        path = f"{self.get_temp_dir()}/m.h5"
        model.save(path)
        loaded = saving_api.load_model(path)
        loaded.run_eagerly = True
        return loaded

    @parameterized.product(steps=(0, 2), scaled=(False, True))
    def test_next_step(self, steps, scaled):
        optimizer = optimizers.Adam(0.1)
        if scaled:
            optimizer = optimizers.LossScaleOptimizer(optimizer, 4.0)
        model = self.trained(optimizer, steps)
        loaded = self.reloaded(model)
        for each in model, loaded:
            each.train_on_batch(X, X)
        for found, expected in zip(
            loaded.weights + loaded.optimizer.variables,
            model.weights + model.optimizer.variables,
        ):
            np.testing.assert_array_equal(found, expected)

    def test_slots_of_other_weights_are_not_taken(self):
        model = self.trained(optimizers.Adam(0.1), 1)
        model.layers[0].trainable = False
        with self.assertLogs(logging.get_absl_logger()) as logs:
            loaded = self.reloaded(model)
        self.assertIn("freshly initialized", str(logs.output))
        for slot in loaded.optimizer.variables[2:]:
            np.testing.assert_array_equal(slot, 0)
        loaded.train_on_batch(X, X)


if __name__ == "__main__":
    absltest.main()
