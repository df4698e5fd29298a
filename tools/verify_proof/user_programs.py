"""Training scripts in many styles: `python user_programs.py NAME [SEED]`.

A script with a planted fault marks the line that has to be named with `# <NAME>`.
"""

import os
import sys
import tempfile

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

SEED = int(sys.argv[2]) if sys.argv[2:] else 0
keras.utils.set_random_seed(SEED)
X = np.random.normal(size=(96, 8)).astype("float32")
Y = np.tanh(X[:, :1] + X[:, 1:2] * X[:, 2:3])
CLASSES = X[:, :3].argmax(1)
IMAGES = np.random.rand(96, 8, 8, 3).astype("float32")


def mlp(*middle, units=1, lib=keras):
    dense = lib.layers.Dense
    return lib.Sequential([lib.Input((8,)), dense(16, "relu"), *middle, dense(units)])


def fit(model, optimizer="sgd", loss="mse", **options):
    model.compile(optimizer, loss, **options)
    model.fit(X, Y, batch_size=16, epochs=2)


def tf_keras():
    import tf_keras

    tf_keras.utils.set_random_seed(SEED)
    return tf_keras


class Regression(keras.Model):
    def __init__(self):
        super().__init__()
        self.hidden, self.head = layers.Dense(16, "tanh"), layers.Dense(1)

    def call(self, x):
        return self.head(self.hidden(x))


# Planted faults.


def batch_statistics():
    fit(mlp(layers.BatchNormalization(name="norm")))  # <batch_statistics>


def own_layer():
    class Centre(layers.Layer):
        def call(self, x):  # <own_layer>
            return x - ops.mean(x, axis=0)

    fit(mlp(Centre(name="centre")), "adam")


def between_layers():
    class Scaled(Regression):
        @tf.function
        def call(self, x):
            hidden = self.hidden(x)
            return self.head(hidden / tf.reduce_max(hidden))  # <between_layers>

    fit(Scaled())


def neighbouring_rows():
    inputs = keras.Input((8,))
    rolled = layers.Lambda(lambda x: tf.roll(x, 1, 0), name="rolled")(inputs)  # <neighbouring_rows>
    fit(keras.Model(inputs, layers.Dense(1)(inputs + rolled)))


def scalar_loss():
    def mean_error(y, y_pred):
        return ops.mean(ops.square(y - y_pred))

    with tf.distribute.MirroredStrategy().scope():
        model = mlp()
        model.compile("adam", mean_error)
    model.fit(tf.data.Dataset.from_tensor_slices((X, Y)).batch(16).repeat(), steps_per_epoch=99)


def summed_penalty():
    class Sparse(layers.Layer):
        def call(self, x):
            self.add_loss(0.01 * ops.sum(ops.abs(x)))  # <summed_penalty>
            return x

    fit(mlp(Sparse()))


def assigning_metric():
    keras.mixed_precision.set_global_policy("mixed_bfloat16")

    class Worst(keras.metrics.Metric):
        def __init__(self):
            super().__init__(name="worst")
            self.worst = self.add_weight(shape=(), initializer="zeros")

        def update_state(self, y, predicted, sample_weight=None):  # <assigning_metric>
            error = ops.abs(y - ops.cast(predicted, y.dtype)) / 100
            self.worst.assign(ops.maximum(self.worst, ops.max(error)))

        def result(self):
            return self.worst

    fit(mlp(), metrics=[Worst()])


def unscaled_step():
    class Stepping(Regression):
        def train_step(self, data):  # <unscaled_step>
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((self(data[0]) - data[1]) ** 2)
            self.optimizer.apply(
                tape.gradient(loss, self.trainable_weights), self.trainable_weights
            )
            return {"loss": loss}

    fit(Stepping(), "adam", None)


def clipping_in_tf_keras():
    lib = tf_keras()

    class Clipping(lib.Sequential):
        def train_step(self, data):  # <clipping_in_tf_keras>
            with tf.GradientTape() as tape:
                loss = self.compiled_loss(data[1], self(data[0]))
            gradients, _ = tf.clip_by_global_norm(tape.gradient(loss, self.weights), 0.01)
            self.optimizer.apply_gradients(zip(gradients, self.weights, strict=True))
            return {metric.name: metric.result() for metric in self.metrics}

    fit(Clipping([lib.layers.Dense(16, "relu"), lib.layers.Dense(1)]))


def running_state():
    class Peak(layers.Layer):
        def build(self, _):
            self.peak = self.add_weight((), "zeros", trainable=False, name="peak")

        def call(self, x):  # <running_state>
            self.peak.assign_add(ops.sum(x))
            return x

    fit(mlp(Peak()))


def missing_op():
    class Cubed(layers.Layer):
        def call(self, x):
            cubes = tf.numpy_function(lambda a: a**3, [x], x.dtype)  # <missing_op>
            return x + tf.stop_gradient(tf.reshape(cubes, tf.shape(x)))

    fit(mlp(Cubed()))


def fixed_batch_size():
    class Paired(layers.Layer):
        def call(self, x):
            return tf.reshape(x, [16, 16])  # <fixed_batch_size>

        def compute_output_shape(self, shape):
            return shape

    fit(mlp(Paired()))


def other_under_xla():
    class Resized(layers.Layer):
        def call(self, x):  # <other_under_xla>
            return x + tf.cast(tf.argmax(tf.sqrt(x - 0.5), 1), x.dtype)[:, None]  # Of NaNs.

    fit(mlp(Resized(name="resized")))


def overflow():
    # A gradient of 80,000 on one device is 40,000 on each of two, and float16 ends at 65,504.
    keras.mixed_precision.set_global_policy("mixed_float16")
    model = keras.Sequential([keras.Input((1,)), layers.Dense(1, kernel_initializer="zeros")])
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(), initial_scale=40000)
    model.compile(optimizer, "mse")  # <overflow>
    model.fit(np.ones((64, 1)), np.ones((64, 1)), batch_size=16)


def dice_loss():
    class Dice(keras.losses.Loss):
        def call(self, y, predicted):  # <dice_loss>
            overlap = ops.sum(y * predicted) / (ops.sum(y * y) + ops.sum(predicted * predicted))
            return ops.broadcast_to(1 - 2 * overlap, ops.shape(y)[:1])

    def batches():
        while True:
            rows = np.random.default_rng().permutation(96)[:16]
            yield X[rows], Y[rows]

    model = mlp()
    model.compile("sgd", Dice())
    model.fit(batches())


def noise_into_statistics():
    class Maker(keras.Sequential):
        def train_step(self, data):
            return super().train_step((tf.random.normal(tf.shape(data[0])), data[1]))

    norm = layers.BatchNormalization(name="norm")  # <noise_into_statistics>
    fit(Maker([keras.Input((8,)), layers.Dense(8), norm, layers.Dense(1)]))


def divided_twice():
    def error(y, predicted):  # <divided_twice>
        return ops.square(y - predicted)[:, 0] / tf.distribute.get_strategy().num_replicas_in_sync

    fit(mlp(), loss=error)


def statistics_in_a_library(synchronized=False):
    base = keras.applications.MobileNet(  # <statistics_in_a_library>
        (32, 32, 3), 0.25, weights=None
    )
    first = keras.Model(base.input, base.get_layer("conv1_relu").output)
    model = keras.Sequential([first, layers.GlobalAveragePooling2D(), layers.Dense(1)])
    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.synchronized = synchronized
    model.compile("sgd", "mse")
    model.fit(IMAGES.repeat(4, 1).repeat(4, 2), Y)


def only_in_the_short_batch():
    def error(y, predicted):  # <only_in_the_short_batch>
        rows = ops.cast(ops.shape(y)[0], "float32")
        return ops.square(y - predicted)[:, 0] * ops.where(ops.equal(rows, 2), 3.0, 1.0)

    model = mlp()
    model.compile("sgd", error)
    model.fit(X[:84], Y[:84], batch_size=16)


def fine_tuning():
    norm = layers.BatchNormalization(name="norm", trainable=False)  # <fine_tuning>
    model = mlp(norm)
    model.compile("adam", "mse")
    best = keras.callbacks.ModelCheckpoint("best.weights.h5", save_weights_only=True)
    history = model.fit(X, Y, epochs=10**6, validation_split=0.25, callbacks=[best])
    assert history.history["val_loss"]
    model.load_weights("best.weights.h5")
    norm.trainable = True
    fit(model, "adam")


def distributed_loop(loss_of, lib=keras, whole_epochs=False):
    strategy = tf.distribute.MirroredStrategy()
    with strategy.scope():
        model, optimizer = mlp(lib.layers.Dropout(0.2), lib=lib), lib.optimizers.Adam()
    rows = tf.data.Dataset.from_tensor_slices((X[:84], Y[:84])).shuffle(84)
    data = strategy.experimental_distribute_dataset(rows.batch(16))

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = loss_of((model(x + tf.random.normal(tf.shape(x)), training=True) - y) ** 2)
        weights = model.trainable_weights
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))

    @tf.function
    def epoch():
        for batch in data:
            strategy.run(step, batch)

    one = tf.function(lambda batch: strategy.run(step, batch))
    while True:
        epoch() if whole_epochs else [*map(one, data)]


def mean_in_a_loop():
    def loss(errors):
        return 0.5 * tf.reduce_mean(errors)  # <mean_in_a_loop>

    distributed_loop(loss)


def eager_loop(model):
    optimizer = keras.optimizers.SGD(0.1)
    for rows in np.random.default_rng().integers(96, size=(10**4, 16)):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(X[rows], training=True) - Y[rows]) ** 2)
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
    model.save("model.keras")


def other_under_xla_in_a_loop():
    class Ranked(layers.Layer):
        def call(self, x):  # <other_under_xla_in_a_loop>
            return x + tf.cast(tf.argmax(tf.sqrt(x - 0.5), 1), x.dtype)[:, None]  # Of NaNs.

    eager_loop(mlp(Ranked(name="ranked")))


# Right scripts.


def uneven_batches():
    model = mlp(units=3)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(global_clipnorm=0.1), loss, metrics=["accuracy"])
    model.fit(X[:50], CLASSES[:50], 16, validation_split=0.25, class_weight={0: 1, 1: 2, 2: 3})


def normalized_stack(depth):
    inputs = x = keras.Input((8,))
    for _ in range(depth):
        x = layers.ReLU()(layers.BatchNormalization(synchronized=True)(layers.Dense(64)(x)))
    fit(keras.Model(inputs, layers.Dense(1)(x)), keras.optimizers.Adam(0.03))


def deep():
    normalized_stack(8)


def deep_chaotic():
    normalized_stack(24)


def image_classifier(policy):
    keras.mixed_precision.set_global_policy(policy)
    body = [layers.RandomFlip(), layers.Conv2D(8, 3), layers.BatchNormalization(synchronized=True)]
    body += [layers.ReLU(), layers.MaxPooling2D(), layers.Flatten(), layers.Dropout(0.3)]
    model = keras.Sequential([*body, layers.Dense(3, "softmax", dtype="float32")])
    model.compile("adamw", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(IMAGES, CLASSES, batch_size=32)


def mixed_float16():
    image_classifier("mixed_float16")


def mixed_bfloat16():
    image_classifier("mixed_bfloat16")


def masked_attention():
    tokens = keras.Input((None,), dtype="int32")
    x = layers.Embedding(20, 8, mask_zero=True)(tokens)
    x = layers.LayerNormalization()(layers.MultiHeadAttention(2, 4, dropout=0.1)(x, x))
    model = keras.Model(tokens, layers.Dense(20, "softmax")(x))
    model.compile("rmsprop", "sparse_categorical_crossentropy")
    rows = [np.random.randint(1, 20, np.random.randint(2, 9)) for _ in range(64)]
    data = tf.data.Dataset.from_generator(
        lambda: rows, output_signature=tf.TensorSpec([None], "int32")
    )
    model.fit(data.padded_batch(8).map(lambda batch: (batch, batch)))


def own_strategy():
    tf.config.threading.set_inter_op_parallelism_threads(2)
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    batch = 8 * strategy.num_replicas_in_sync

    class Stepping(Regression):
        def train_step(self, data):
            with tf.GradientTape() as tape:
                errors = tf.reduce_sum((self(data[0]) - data[1]) ** 2, 1)
                loss = tf.nn.compute_average_loss(errors, global_batch_size=batch)
            self.optimizer.apply(
                tape.gradient(loss, self.trainable_weights), self.trainable_weights
            )
            self.metrics[0].update_state(errors)
            return {"loss": self.metrics[0].result()}

    with strategy.scope():
        model = Stepping()
        model.compile(keras.optimizers.SGD(0.01 * strategy.num_replicas_in_sync, 0.9))
    data = tf.data.Dataset.from_tensor_slices((X, Y)).shuffle(96).batch(batch)
    model.fit(strategy.experimental_distribute_dataset(data))


def kept_replica_count():
    strategy = tf.distribute.get_strategy()
    count = strategy.num_replicas_in_sync

    class Net(keras.Sequential):
        def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
            return ops.mean(ops.square(y - y_pred)) / count

    fit(Net(mlp().layers), loss=None)


def adversarial():
    class GAN(keras.Model):
        def __init__(self):
            super().__init__()
            self.maker, self.critic = mlp(units=8), mlp(layers.Dropout(0.0))
            self.optimizers = [keras.optimizers.Adam(), keras.optimizers.Adam()]
            self.seeds, self.built = keras.random.SeedGenerator(), True

        def train_step(self, real):
            with tf.GradientTape(persistent=True) as tape:
                fake = self.maker(keras.random.normal(ops.shape(real), seed=self.seeds))
                on_real, on_fake = ops.split(self.critic(ops.concatenate([real, fake])), 2)
                terms = [ops.softplus(-on_fake), ops.softplus(on_fake) + ops.softplus(-on_real)]
                losses = [tf.nn.compute_average_loss(term) for term in terms]
            for i, net in enumerate([self.maker, self.critic]):
                self.optimizers[i].apply(tape.gradient(losses[i], net.weights), net.weights)
            self.metrics[0].update_state(terms[1])
            return {"loss": self.metrics[0].result()}

    model = GAN()
    model.compile(optimizer=None)
    model.fit(X, batch_size=16)


def dropout_in_tf_keras():
    lib = tf_keras()
    model = mlp(lib.layers.Dropout(0.5), lib.layers.GaussianNoise(0.1), lib=lib)
    model.distribute_reduction_method = "first"  # Else tf-keras adds up the workers' logs.
    fit(model, "adam", metrics=["mae"], steps_per_execution=2)


def direct_draws():
    class Noisy(Regression):
        def call(self, x):
            noise = tf.random.normal(tf.shape(x)) + keras.random.uniform(ops.shape(x), seed=1)
            return super().call(tf.nn.dropout(x + noise, 0.2))

    fit(Noisy(), "adam", run_eagerly=True)


def named_inputs():
    class Rows(keras.utils.PyDataset):
        def __len__(self):
            return 2

        def __getitem__(self, i):
            rows = slice(16 * i, 16 * i + 16)
            inputs = {"series": X[rows, :, None], "word": CLASSES[rows, None] * 7}
            return inputs, {"value": Y[rows], "kind": CLASSES[rows]}

    series, word = keras.Input((8, 1), name="series"), keras.Input((1,), name="word", dtype="int64")
    lookup = layers.CategoryEncoding(15, "one_hot")
    x = layers.concatenate(
        [layers.GRU(4, use_cudnn=False)(series), ops.cast(lookup(word), "float32")]
    )
    outputs = {"value": layers.Dense(1)(x), "kind": layers.Dense(3, "softmax")(x)}
    model = keras.Model({"series": series, "word": word}, outputs)
    model.compile("adam", {"value": "mse", "kind": "sparse_categorical_crossentropy"})
    model.fit(Rows(workers=2), epochs=3)


def right_loop():
    distributed_loop(lambda errors: tf.reduce_sum(errors) / 16)


def epochs_in_a_function():
    distributed_loop(lambda errors: tf.reduce_sum(errors) / 16, tf_keras(), whole_epochs=True)


# Others.


def loop_without_strategy():
    eager_loop(mlp(layers.Dropout(0.2), layers.BatchNormalization()))


def on_batches():
    critic, maker = mlp(), mlp(units=8)
    critic.compile("adam", "mse")
    maker.compile("adam", "mse", metrics=["mae"])
    for step in range(10**6):
        critic.train_on_batch(maker.predict(X[:16], verbose=0), Y[:16])
        if step % 6 == 5:
            maker.train_on_batch(X[:16], X[16:32])


def synchronized_in_a_library():
    statistics_in_a_library(synchronized=True)


def grouped_convolution():
    body = [layers.Conv2D(4, 1), layers.Conv2D(4, 3, groups=2), layers.Flatten(), layers.Dense(1)]
    model = keras.Sequential([keras.Input((8, 8, 3)), *body])
    model.compile("sgd", "mse")
    model.fit(IMAGES, Y)


def chaotic():
    fit(mlp(layers.Lambda(lambda x: tf.sin(x * 1e8))), keras.optimizers.SGD(1e-10))


def clipped():
    fit(mlp(), keras.optimizers.SGD(clipnorm=0.01))


def reloaded():
    os.environ.pop("TF_CONFIG", None)
    keras.backend.clear_session()
    assert isinstance(tf.distribute.OneDeviceStrategy("CPU"), tf.distribute.OneDeviceStrategy)
    model, path = mlp(), os.path.join(tempfile.mkdtemp(), "model.keras")
    model.compile("adam", "mse")
    model.save(path)
    keras.models.load_model(path).fit(X, Y)


def refusing_xla():
    model = keras.Sequential([layers.Flatten(), layers.Dense(1)])
    model.layers[0].supports_jit = False
    model.compile("sgd", "mse")
    model.fit(IMAGES, Y)


def unseeded():
    offset = np.frombuffer(os.urandom(16), "uint8").astype("float32")
    fit(mlp(layers.Lambda(lambda x: x + offset, name="shifted")))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
