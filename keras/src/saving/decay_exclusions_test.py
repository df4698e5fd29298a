"""Tests that a loaded model decays the weights that the saved one does."""

import numpy as np
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import layers
from keras.src import models
from keras.src import optimizers
from keras.src import testing
from keras.src.saving import saving_api
from keras.src.saving import serialization_lib


class TwoOptimizers(models.Sequential):
    def compile(self, optimizer, other):
        super().compile(optimizer)
        self.other = other

    def get_compile_config(self):
        both = [self.optimizer, self.other]
        return {"both": serialization_lib.serialize_keras_object(both)}

    def compile_from_config(self, config):
        self.compile(
            *serialization_lib.deserialize_keras_object(config["both"])
        )


def ones(kind=models.Sequential):
    dense = [layers.Dense(1, None, True, "ones", "ones") for _ in range(2)]
    return kind([layers.Input((1,)), *dense])


def halving(**excluded):
    optimizer = optimizers.SGD(1.0, weight_decay=0.5)
    optimizer.exclude_from_weight_decay(**excluded)
    return optimizer


def decayed(model, optimizer):
    """The weights after a step without a gradient."""
    weights = model.trainable_weights
    optimizer.apply([weight * 0 for weight in weights], weights)
    return np.concatenate(model.get_weights(), axis=None).tolist()


class DecayExclusionsTest(testing.TestCase, parameterized.TestCase):
    def reloaded(self, model, name="m.keras", **options):
        path = f"{self.get_temp_dir()}/{name}"
        model.save(path)
        known = {"TwoOptimizers": TwoOptimizers}
        return saving_api.load_model(path, known, **options)

    @parameterized.product(built=(False, True), scaled=(False, True))
    def test_names_and_weights(self, built, scaled):
        model = ones()
        optimizer = halving(var_list=model.weights[2:3], var_names=["bias"])
        if scaled:
            optimizer = optimizers.LossScaleOptimizer(optimizer)
        model.compile(optimizer)
        if built:
            optimizer.build(model.trainable_weights)
        loaded = self.reloaded(self.reloaded(model))
        self.assertEqual(decayed(loaded, loaded.optimizer), [0.5, 1, 1, 1])

    def test_legacy_file(self):
        model = ones()
        model.compile(halving(var_list=model.weights[:1]))
        loaded = self.reloaded(model, "m.h5")
        self.assertEqual(decayed(loaded, loaded.optimizer), [1, 0.5, 0.5, 0.5])

    def test_own_compile(self):
        model = ones(TwoOptimizers)
        model.compile(halving(), halving(var_names=["kernel"]))
        loaded = self.reloaded(model)
        self.assertEqual(decayed(loaded, loaded.other), [1, 0.5, 1, 0.5])
        self.assertEqual(decayed(loaded, loaded.optimizer), [0.5, 0.25] * 2)
        self.assertFalse(self.reloaded(model, compile=False).compiled)


if __name__ == "__main__":
    absltest.main()
