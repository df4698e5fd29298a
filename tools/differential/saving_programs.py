"""Programs that save, load and export, and that are right on stock."""

import os
import pickle
import tempfile

import keras
import numpy as np
import sweep
import tensorflow as tf
import tf_keras

_X = np.float32([[1, 10], [3, 14], [1, 14], [3, 10]])  # Their statistics are exact.


def _adapted(package, **options):
    layer = package.layers.Normalization(**options)
    layer.adapt(_X)
    return layer


def _model(package):
    dense = package.layers.Dense(1, kernel_initializer="ones")
    return package.Sequential([package.Input((2,)), _adapted(package), dense])


def _lookup(package):
    layer = package.layers.IntegerLookup(
        vocabulary=[1, 2], idf_weights=[2.0, 4.0], output_mode="tf_idf"
    )
    inputs = package.Input((2,), dtype="int64")
    return package.Model(inputs, layer(inputs))


def _both(program):
    def run():
        with tempfile.TemporaryDirectory() as folder:
            return [program(package, folder) for package in (keras, tf_keras)]

    return run


@_both
def saved_and_loaded_in_each_format(package, folder):
    model, results = _model(package), []
    optimizer = package.optimizers.AdamW()
    optimizer.exclude_from_weight_decay(model.trainable_weights[:1], ["bias"])
    model.compile(optimizer, package.losses.MeanSquaredError())
    for name in ["m.keras", "m.h5", *["m"] * (package is tf_keras)]:
        model.save(f"{folder}/{name}")
        results.append(package.models.load_model(f"{folder}/{name}")(_X))
    return results, pickle.loads(pickle.dumps(model))(_X), sorted(os.listdir(folder))


@_both
def idf_weights_saved_and_used(package, folder):
    model = _lookup(package)
    model.save_weights(f"{folder}/m.weights.h5")
    return model(np.array([[1, 2]]))


@_both
def statistics_in_a_saved_dataset_and_assigned_by_hand(package, folder):
    layer = _adapted(package, dtype="mixed_float16")
    path = f"{folder}/{package.__name__}"
    tf.data.Dataset.from_tensors(_X).map(layer).save(path)
    layer.mean = tf.zeros((1, 2), "float16")
    return tf.data.Dataset.load(path).get_single_element(), layer(_X), layer.variance


@_both
def normalized_on_two_replicas(package, _):
    with sweep.mirrored().scope():
        layer = _adapted(package)
    return sweep.mirrored().run(tf.function(lambda: layer(_X))).values, layer.mean


def bins_restored_and_finalized_by_hand():
    layer, other = (tf_keras.layers.Discretization(num_bins=2) for _ in range(2))
    layer.adapt(_X)
    other.adapt(-_X)
    other.summary.assign(layer.summary)
    other.finalize_state()
    layer.bin_boundaries = [2.0]
    return layer(_X), other(_X)


def exported_twice_and_to_litert():
    model = _model(keras)
    model(_X)
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(2):
            model.export(f"{folder}/m", verbose=False)
        model.export(f"{folder}/m.tflite", format="litert", verbose=False)
        loaded = tf.saved_model.load(f"{folder}/m")
        return loaded.serve(_X), sorted(os.listdir(folder)), sorted(os.listdir(f"{folder}/m"))
