"""Tests that preprocessing layers compute with the weights they are given."""

import numpy as np
import tensorflow as tf
import tf_keras
from absl.testing import parameterized
from tf_keras import layers

X = np.float32([[1, 10], [3, 30]])
EXPECTED = [[-1, -1], [1, 1]]


def around(layer, data=None, dtype="float32"):
    model = tf_keras.Sequential([tf_keras.Input((2,), dtype=dtype), layer])
    if data is not None:
        layer.adapt(data)
    return model


def load_weights(source, target, folder):
    source.save_weights(f"{folder}/m.weights.h5")
    target.load_weights(f"{folder}/m.weights.h5")


def restore(source, target, folder):
    path = tf.train.Checkpoint(model=source).save(f"{folder}/c")
    tf.train.Checkpoint(model=target).restore(path).expect_partial()


class WeightReadsTest(tf.test.TestCase, parameterized.TestCase):
    @parameterized.parameters(load_weights, restore)
    def test_normalization(self, load):
        model = around(layers.Normalization())
        same = layers.Dense(2, kernel_initializer="identity", trainable=False)
        outer = tf_keras.Sequential([tf_keras.Input((2,)), model, same])
        compiled = tf.function(lambda x: outer(x), jit_compile=True)
        calls = model, model.predict_on_batch, compiled
        for call in calls:
            self.assertAllClose(call(X), X)
        load(around(layers.Normalization(), X), model, self.get_temp_dir())
        for call in calls:
            self.assertAllClose(call(X), EXPECTED)

    @parameterized.parameters(load_weights, restore)
    def test_discretization(self, load):
        source = around(layers.Discretization(num_bins=3), X)
        model = around(layers.Discretization(num_bins=3), -X)
        load(source, model, self.get_temp_dir())
        for call in model.predict_on_batch, model:
            self.assertAllEqual(call(X), source(X))

    def test_idf_weights(self):
        def lookup(weights):
            layer = layers.IntegerLookup(
                vocabulary=[1, 2], idf_weights=weights, output_mode="tf_idf"
            )
            return around(layer, dtype="int64")

        model, ids = lookup([1.0, 1.0]), np.array([[1, 2]])
        model.predict_on_batch(ids)
        restore(lookup([3.0, 5.0]), model, self.get_temp_dir())
        for call in model, model.predict_on_batch:
            self.assertAllClose(call(ids), [[0, 3, 5]])

    def test_function_is_saved_without_the_layer(self):
        model, folder = around(layers.Normalization(), X), self.get_temp_dir()
        for call in model, model.layers[0]:
            traced = tf.function(lambda x, call=call: {"y": call(x)})
            serve = traced.get_concrete_function(tf.TensorSpec(X.shape))
            tf.saved_model.save(tf.Module(), folder, signatures=serve)
            loaded = tf.saved_model.load(folder).signatures["serving_default"]
            self.assertAllClose(loaded(x=tf.constant(X))["y"], EXPECTED)

    def test_step_gives_the_statistics_to_numpy(self):
        model = around(layers.Normalization(), X)
        (layer,) = model.layers

        def loss(y, normalized):
            restored = normalized * np.sqrt(layer.variance) + layer.mean.numpy()
            return tf.abs(y - restored)

        model.compile(loss=loss)
        self.assertAllClose(model.test_on_batch(X, X), 0)

    def test_dataset_and_saved_model(self):
        model, folder = around(layers.Normalization()), self.get_temp_dir()
        restore(around(layers.Normalization(), X), model, folder)
        dataset = tf.data.Dataset.from_tensors(X).map(model)
        graph = dataset._as_serialized_graph().numpy()
        self.assertNotIn(b"ReadVariableOp", graph)
        self.assertAllClose(dataset.get_single_element(), EXPECTED)
        model.save(folder)
        for load in tf.saved_model.load, tf_keras.models.load_model:
            self.assertAllClose(load(folder)(X), EXPECTED)


if __name__ == "__main__":
    tf.test.main()
