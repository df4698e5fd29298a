"""Tests that a loaded model decays the weights that the saved one does."""

import numpy as np
import tensorflow as tf
import tf_keras
from absl.testing import parameterized


class DecayExclusionsTest(tf.test.TestCase, parameterized.TestCase):
    @parameterized.parameters(
        ("m.keras", False), ("m.h5", True), ("m.h5", False), ("m", False)
    )
    def test_names_and_weights(self, name, scaled):
        model = tf_keras.Sequential([tf_keras.Input((1,))])
        for _ in range(2):
            model.add(tf_keras.layers.Dense(1, None, True, "ones", "ones"))
        optimizer = tf_keras.optimizers.SGD(1.0, weight_decay=0.5)
        optimizer.exclude_from_weight_decay(model.weights[2:3], ["bias"])
        if scaled:
            optimizer = tf_keras.mixed_precision.LossScaleOptimizer(optimizer)
        model.compile(optimizer, "mse")
        path = f"{self.get_temp_dir()}/{name}"
        model.save(path)
        loaded = tf_keras.models.load_model(path)
        loaded.optimizer.apply_gradients((w * 0, w) for w in loaded.weights)
        found = np.concatenate(loaded.get_weights(), axis=None)
        self.assertAllEqual(found, [0.5, 1, 1, 1])


if __name__ == "__main__":
    tf.test.main()
