"""Tests how a distributed model learns the shapes of its input."""

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import layers
from keras.src import models
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.utils import rng_utils


def setUpModule():
    util.split_cpu()


class SampleBatchTest(parameterized.TestCase):
    def test_generator_loses_no_batch(self):
        x, y = util.arrays(24)

        def case(strategy):
            with strategy.scope():
                rng_utils.set_random_seed(0)
                model = models.Sequential([layers.Dense(2)])  # Not yet built.
                model.compile("sgd", "mse")
            starts = range(0, 24, 4)
            return util.fit(model, ((x[i:][:4], y[i:][:4]) for i in starts))

        util.assert_like_one_device(case)

    @pytest.mark.slow
    def test_uneven_first_batch(self):
        with util.mirrored(2).scope():
            model = util.dense_model()
            model.compile("sgd", "mse")
        util.fit(model, *util.arrays(14), batch_size=7)
        self.assertEqual(model.optimizer.iterations.numpy(), 2)

    @pytest.mark.slow
    def test_reshuffled_dataset_keeps_its_order(self):
        def case(strategy):
            rows = tf.data.Dataset.from_tensor_slices(util.arrays(12))
            with strategy.scope():
                model = util.dense_model()
                model.compile("sgd", "mse")
            data = rows.shuffle(12, seed=1).batch(6)
            return util.fit(model, data, epochs=2)["weights"]

        util.assert_like_one_device(case)

    @parameterized.parameters(False, True)
    def test_call_that_needs_a_static_batch_size(self, from_generator):
        class Flat(layers.Layer):
            def call(self, x):
                return tf.reshape(x, (x.shape[0], -1))

        class Net(models.Model):
            def __init__(self):
                super().__init__()
                self.flat, self.dense = Flat(), layers.Dense(2)

            def call(self, x):
                return self.dense(self.flat(x))

        def case(strategy):
            rng_utils.set_random_seed(0)  # The shuffle reads it too.
            x, y = util.arrays(16)
            rows = tf.data.Dataset.from_tensor_slices((x, y))
            data = rows.shuffle(16, seed=1).batch(8)
            if from_generator:  # It cannot tell its batch size.
                data = tf.data.Dataset.from_generator(
                    lambda: [(x[:8], y[:8]), (x[8:], y[8:])],
                    output_signature=data.element_spec,
                )
            with strategy.scope():
                model = Net()
                model(x)
                # Some releases trace their step on the dataset's specs.
                model.compile("sgd", "mse", run_eagerly=True)
            return util.fit(model, data)["weights"]

        util.assert_like_one_device(case)

    @pytest.mark.slow
    def test_strings(self):
        def case(strategy):
            with strategy.scope():
                rng_utils.set_random_seed(0)
                words = layers.Input((), dtype="string")
                model = models.Sequential(
                    [words, layers.Hashing(5), layers.Embedding(5, 2)]
                )
                model.compile("sgd", "mse")
            x, y = tf.constant(list("abcdef")), util.arrays(6)[1]
            return util.fit(model, x, y, batch_size=6)

        util.assert_like_one_device(case)

    @pytest.mark.slow
    def test_build_sees_sizes_that_the_specs_lack(self):
        shapes = []

        class Net(models.Model):
            def build(self, shape):
                shapes.append(tuple(shape))

            def call(self, x):
                return x

        spec = tf.TensorSpec((None, None))
        data = tf.data.Dataset.from_generator(
            lambda: [(np.ones((6, 4)),) * 2], output_signature=(spec, spec)
        )
        with util.mirrored(2).scope():
            model = Net()
            model.compile("sgd", "mse")
        model.evaluate(data, verbose=0)
        self.assertEqual(shapes, [(3, 4)])


if __name__ == "__main__":
    absltest.main()
