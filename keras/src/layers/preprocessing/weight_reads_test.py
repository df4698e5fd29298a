"""Tests that preprocessing layers compute with the weights they are given."""

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import layers
from keras.src import models
from keras.src import testing

X = np.float32([[1, 10], [3, 30]])
EXPECTED = [[-1, -1], [1, 1]]


def normalizer(data=None, **options):
    layer = layers.Normalization(name="norm", **options)
    model = models.Sequential([layers.Input((2,)), layer])
    if data is not None:
        layer.adapt(data)
    return model


def set_weights(source, target, _):
    target.set_weights(source.get_weights())


def load_weights(source, target, folder):
    source.save_weights(f"{folder}/m.weights.h5")
    target.load_weights(f"{folder}/m.weights.h5")


def restore(source, target, folder):
    path = tf.train.Checkpoint(model=source).save(f"{folder}/c")
    tf.train.Checkpoint(model=target).restore(path).expect_partial()


class WeightReadsTest(testing.TestCase, parameterized.TestCase):
    @parameterized.parameters(set_weights, load_weights, restore)
    def test_normalization(self, load):
        model = normalizer()
        same = layers.Dense(2, kernel_initializer="identity", trainable=False)
        outer = models.Sequential([layers.Input((2,)), model, same])
        compiled = tf.function(lambda x: outer(x), jit_compile=True)
        calls = model, model.predict_on_batch, compiled
        for call in calls:
            self.assertAllClose(call(X), X)
        load(normalizer(X), model, self.get_temp_dir())
        for call in calls:
            self.assertAllClose(call(X), EXPECTED)
        self.assertAllClose(model.layers[0].mean, [[2, 20]])

    @parameterized.parameters(load_weights, restore)
    def test_idf_weights(self, load):
        def lookup(weights):
            layer = layers.IntegerLookup(
                vocabulary=[1, 2], idf_weights=weights, output_mode="tf_idf"
            )
            inputs = layers.Input((2,), dtype="int64")
            return models.Model(inputs, layer(inputs))

        model, ids = lookup([1.0, 1.0]), np.array([[1, 2]])
        model.predict_on_batch(ids)
        load(lookup([3.0, 5.0]), model, self.get_temp_dir())
        for call in model, model.predict_on_batch:
            self.assertAllClose(call(ids), [[0, 3, 5]])

    def test_dataset_and_saved_model_need_no_variable(self):
        model, folder = normalizer(), self.get_temp_dir()
        restore(normalizer(X), model, folder)
        dataset = tf.data.Dataset.from_tensors(X).map(model)
        graph = dataset._as_serialized_graph().numpy()
        self.assertNotIn(b"ReadVariableOp", graph)
        self.assertAllClose(dataset.get_single_element(), EXPECTED)
        module = tf.Module()  # It does not track the layer.
        module.call = tf.function(lambda x: model(x), [tf.TensorSpec(X.shape)])
        module.call(X)
        tf.saved_model.save(module, folder)
        self.assertAllClose(tf.saved_model.load(folder).call(X), EXPECTED)

    def test_function_is_saved_without_the_layer(self):
        model, folder = normalizer(X), self.get_temp_dir()
        for call in model, model.layers[0]:
            traced = tf.function(lambda x, call=call: {"y": call(x)})
            serve = traced.get_concrete_function(tf.TensorSpec(X.shape))
            tf.saved_model.save(tf.Module(), folder, signatures=serve)
            loaded = tf.saved_model.load(folder).signatures["serving_default"]
            self.assertAllClose(loaded(x=tf.constant(X))["y"], EXPECTED)

    def test_step_gives_the_statistics_to_numpy(self):
        model = normalizer(X)
        (layer,) = model.layers

        def loss(y, normalized):
            restored = normalized * np.sqrt(layer.variance) + layer.mean.numpy()
            return tf.abs(y - restored)

        model.compile(loss=loss)
        self.assertAllClose(model.test_on_batch(X, X), 0)

    def test_function_that_builds_or_adapts(self):
        layer = layers.Normalization()
        self.assertAllClose(tf.function(lambda x: layer(x))(X), X)

        @tf.function
        def adapted(x):
            layer.adapt(x)
            return layer(x)

        self.assertAllClose(adapted(tf.constant(X)), EXPECTED)

    def test_assigned_statistic_holds_until_it_is_adapted(self):
        (layer,) = normalizer(X).layers
        layer.variance = tf.ones((1, 2))
        self.assertAllClose(layer(X), [[-1, -10], [1, 10]])
        layer.adapt(X)
        self.assertAllClose(layer(X), EXPECTED)

    @pytest.mark.slow
    def test_export_and_tflite(self):
        model, folder = normalizer(), self.get_temp_dir()
        restore(normalizer(X), model, folder)
        self.assertAllClose(model(X), EXPECTED)
        model.export(folder)
        self.assertAllClose(tf.saved_model.load(folder).serve(X), EXPECTED)
        content = tf.lite.TFLiteConverter.from_keras_model(model).convert()
        lite = tf.lite.Interpreter(model_content=content)
        lite.allocate_tensors()
        lite.set_tensor(lite.get_input_details()[0]["index"], X[:1])
        lite.invoke()
        found = lite.get_tensor(lite.get_output_details()[0]["index"])
        self.assertAllClose(found, EXPECTED[:1])
        used = {op["op_name"] for op in lite._get_ops_details()}
        self.assertContainsSubset(used, {"SUB", "MUL", "DIV", "DELEGATE"})


if __name__ == "__main__":
    absltest.main()
