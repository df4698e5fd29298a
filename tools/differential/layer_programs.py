"""Programs through the lines of the patches for a compiled `call` and Keras's variables."""

import tempfile

import keras
import numpy as np
import tensorflow as tf
from keras import layers

X = np.random.RandomState(0).randn(4, 3).astype("float32")
IDS = np.array([[1, 2, 0], [3, 0, 0]], "int32")


def _list(x):
    return np.asarray(x).tolist()


def _apply(fn, inputs):
    class Apply(layers.Layer):
        def call(self, x):
            return fn(x)

    return keras.Model(inputs, Apply()(inputs))


def _chain(*inner, compiled=True):
    runs = []

    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.inner = list(inner)

        @(tf.function if compiled else lambda f: f)
        def call(self, x):
            runs.append(None)
            for layer in self.inner:
                x = layer(x)
            return x

    return Net(), runs


def _built(layer):
    layer.build(X.shape)
    return layer


def table_made_in_call():
    def lookup(x):
        pairs = tf.lookup.KeyValueTensorInitializer(tf.constant(["a", "b"]), tf.constant([1, 2]))
        return tf.lookup.StaticHashTable(pairs, -1).lookup(x)

    return _list(_apply(lookup, keras.Input((2,), dtype="string"))(tf.constant([["a", "z"]])))


def normalization_under_compiled_call():
    model, runs = _chain(layers.Normalization(mean=1.0, variance=4.0))
    return _list(model(X)), len(runs)


def second_derivative_of_slice():
    def curvature(x):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = tf.slice(x, [0, 0], [-1, 1]) ** 3
            slope = inner.gradient(y, x)
        return outer.gradient(slope, x)

    return _list(_apply(curvature, keras.Input((2,)))(tf.ones((1, 2))))


def unseeded_draw_while_tracing():
    class Noise(layers.Layer):
        @tf.function(input_signature=[tf.TensorSpec([None, 3])])
        def call(self, x):
            return x + keras.initializers.RandomNormal()((3,))

    keras.utils.set_random_seed(1)
    return _list(keras.Sequential([keras.Input((3,)), Noise(), layers.Dense(2)])(X))


def numpy_initializers_under_plain_call():
    keras.utils.set_random_seed(1)

    def init(shape, dtype):
        return np.random.normal(size=shape).astype("float32")

    model, runs = _chain(*(layers.Dense(2, kernel_initializer=init) for _ in "ab"), compiled=False)
    return _list(model(X)), len(runs)


def tf_initializer_built_in_a_function():
    keras.utils.set_random_seed(1)
    dense = layers.Dense(2, kernel_initializer=tf.random_normal_initializer())
    model, _ = _chain(
        layers.Dense(2, kernel_initializer=tf.random_normal_initializer()), compiled=False
    )
    step = tf.function(lambda x: model(dense(x)))
    return _list(step(X)), step.experimental_get_tracing_count()


def mode_that_nothing_reads():
    keras.utils.set_random_seed(1)
    model, runs = _chain(_built(layers.Dense(2)))
    outputs = [_list(model(X, training=mode)) for mode in (None, True, False)]
    return outputs, len(runs), model.call.experimental_get_tracing_count()


def no_mode_is_inference():
    model, runs = _chain(_built(layers.BatchNormalization()), layers.Dropout(0.5))
    return _list(model(X)), _list(model(X, training=False)), len(runs)


def mode_passed_by_hand():
    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.dropout = layers.Dropout(0.5, seed=1)

        @tf.function
        def call(self, x, training=False):
            return self.dropout(x, training=training)

    model = Net()
    outputs = [_list(model(X, training=mode)) for mode in (True, False) * 2]
    return outputs, model.call.experimental_get_tracing_count()


def whole_step_with_masks_losses_and_stateless_call():
    keras.utils.set_random_seed(1)
    table = layers.Embedding(4, 2, mask_zero=True, activity_regularizer="l2")
    model, runs = _chain(table, layers.GlobalAveragePooling1D(), compiled=False)
    model(IDS)

    @tf.function
    def step(weights, x):
        return model.stateless_call(weights, [], x)[0], model(x), model.losses[0]

    results = [[_list(y) for y in step([tf.fill((4, 2), s)], IDS)] for s in (1.0, 2.0)]
    return results, len(runs), step.experimental_get_tracing_count()


def variable_arguments_that_are_only_read():
    square = tf.function(lambda v: v * v * v.ndim)
    outputs = [_list(square(keras.Variable([float(n)] * 2))) for n in (2, 3)]
    return outputs, square.experimental_get_tracing_count()


def export_with_dropout():
    keras.utils.set_random_seed(1)
    model = keras.Sequential([keras.Input((3,)), layers.Dense(2), layers.Dropout(0.5)])
    with tempfile.TemporaryDirectory() as path:
        tf.saved_model.save(model, path)
        serve = tf.saved_model.load(path).signatures["serving_default"]
        return [_list(y) for y in serve(tf.constant(X)).values()]


def watch_and_average_tf_variables():
    v, ema = tf.Variable(2.0), tf.train.ExponentialMovingAverage(0.5)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(v)
        y = v * v
    ema.apply([v])
    v.assign(4.0)
    ema.apply([v])
    restored = len(ema.variables_to_restore([v]))
    return _list(tape.gradient(y, v)), _list(ema.average(v).numpy()), restored
