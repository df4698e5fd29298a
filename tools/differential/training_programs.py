"""Programs through the lines of the patches for `fit`, optimizers, random layers and files."""

import pathlib
import random
import tempfile

import keras
import numpy as np
import tensorflow as tf
from keras import callbacks, layers, optimizers
from sweep import mirrored

_X = np.random.RandomState(0).randn(8, 4).astype("float32")
_Y = _X[:, :2] * 2


def _model(*middle, optimizer="sgd", loss="mse", **options):
    keras.utils.set_random_seed(1)
    model = keras.Sequential([keras.Input((4,)), *middle, layers.Dense(2)])
    model.compile(optimizer, loss, metrics=["mae"], **options)
    return model


def _fit(model, data=(_X, _Y), **options):
    options = {"batch_size": 4, "shuffle": False, "epochs": 2, **options}
    return model.fit(*data, verbose=0, **options).history, model.get_weights()


def _rounded(result):
    """Replicas add up in another order once gradients or logs are summed at another place."""
    return tf.nest.map_structure(lambda x: np.asarray(x, "float64").round(4), result)


def one_device_with_every_option():
    inner = optimizers.Adam(clipnorm=0.1, gradient_accumulation_steps=2, use_ema=True)
    model = _model(
        layers.Dense(3, kernel_regularizer="l2", activity_regularizer="l1"),
        layers.BatchNormalization(synchronized=True),
        layers.Dropout(0.5),
        optimizer=optimizers.LossScaleOptimizer(inner),
        steps_per_execution=2,
    )
    result = _fit(model, batch_size=3, shuffle=True, validation_data=(_X, _Y))
    return result, model.predict(_X, verbose=0), model.predict_on_batch(_X)


def one_device_graph_node_for_node():
    model = _model(layers.Dropout(0.5), optimizer=optimizers.SGD(clipvalue=0.1))
    model.optimizer.build(model.trainable_weights)
    model.test_on_batch(_X, _Y)
    graph = tf.function(model.train_step).get_concrete_function((_X, _Y)).graph
    return [op.type for op in graph.get_operations() if op.type != "NoOp"]


def one_device_with_masks_and_two_outputs():
    keras.utils.set_random_seed(1)
    ids = keras.Input((3,), dtype="int32")
    hidden = layers.BatchNormalization()(layers.Embedding(4, 2, mask_zero=True)(ids))
    model = keras.Model(ids, [layers.Dense(1, name=name)(hidden) for name in "ab"])
    model.compile("sgd", ["mse", "mae"], loss_weights=[1.0, 2.0])
    return _fit(model, (np.arange(24).reshape(8, 3) % 4, [_X[:, :3, None]] * 2))


def shuffled_inputs_of_each_kind():
    class Batches(keras.utils.PyDataset):
        num_batches = 4

        def __getitem__(self, index):
            return _X[2 * index : 2 * index + 2], _Y[2 * index : 2 * index + 2]

    model = _model()
    random.seed(1)
    results = [_fit(model, (Batches(workers=n),), shuffle=True, epochs=1) for n in (1, 2)]
    return results, _fit(model, shuffle="batch")


def even_batches_on_two_replicas():
    with mirrored().scope():
        penalized = layers.Dense(3, kernel_regularizer="l2")
        model = _model(penalized, layers.BatchNormalization(synchronized=True))
    return _rounded((_fit(model), model.evaluate(_X, _Y, 4, 0), model.predict(_X, verbose=0)))


def compute_loss_scaled_by_hand():
    class Net(keras.Sequential):
        def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
            return tf.nn.compute_average_loss(keras.losses.mean_squared_error(y, y_pred), None, 6)

    keras.utils.set_random_seed(1)
    with mirrored().scope():
        model = Net([keras.Input((4,)), layers.Dense(2)])
        model.compile("sgd")
    return _fit(model, batch_size=6)[1]


def scalar_loss_over_a_fixed_size():
    with mirrored().scope():
        model = _model(loss=lambda y, y_pred: tf.reduce_sum((y - y_pred) ** 2) / 6)
    return _rounded(_fit(model, batch_size=6)[1])


def custom_loop_on_two_replicas():
    strategy = mirrored()
    with strategy.scope():
        model = _model(optimizer="adam")
        model.optimizer.build(model.trainable_weights)

    def step():
        with tf.GradientTape() as tape:
            loss = keras.losses.MeanSquaredError()(_Y, model(_X))
        model.optimizer.apply(tape.gradient(loss, model.trainable_weights))

    tf.function(lambda: strategy.run(step))()
    return model.get_weights()


def random_streams_of_the_first_replica():
    def draw():
        r, seed, shape = keras.random, {"seed": 1}, (2, 2)
        return [
            *(f(shape, **seed) for f in (r.normal, r.uniform, r.truncated_normal)),
            *(r.randint(shape, 0, 9, **seed), r.categorical(_X, 2, **seed)),
            *(r.gamma(shape, 2.0, **seed), r.beta(shape, 2.0, 2.0, **seed)),
            *(r.binomial(shape, 9.0, 0.5, **seed), layers.Dropout(0.5, **seed)(_X, training=True)),
        ]

    strategy = mirrored()
    with strategy.scope():
        dropout = layers.Dropout(0.5, seed=1)
    masks = strategy.run(lambda: dropout(_X, training=True))
    return draw(), strategy.experimental_local_results(masks)[0]


def files_of_one_process():
    with tempfile.TemporaryDirectory() as scratch:
        folder, model = pathlib.Path(scratch), _model()
        result = _fit(
            model,
            callbacks=[
                callbacks.ModelCheckpoint(folder / "model.keras"),
                callbacks.BackupAndRestore(folder / "backup", double_checkpoint=True),
                callbacks.CSVLogger(folder / "log.csv"),
            ],
        )
        model.save_weights(folder / "model.weights.h5")
        loaded = keras.saving.load_model(folder / "model.keras")
        names = sorted(path.name for path in folder.iterdir())
        return result, loaded.get_weights(), names, (folder / "log.csv").read_text()


def loss_scale_on_two_replicas():
    with mirrored().scope():
        model = _model(optimizer=optimizers.LossScaleOptimizer(optimizers.SGD()))
    return _fit(model, epochs=1)[1]


def backup_that_is_damaged():
    with tempfile.TemporaryDirectory() as folder:
        options = {"double_checkpoint": True, "delete_checkpoint": False}
        _fit(_model(), callbacks=[callbacks.BackupAndRestore(folder, **options)])
        pathlib.Path(folder, "latest.weights.h5").write_text("damaged")
        return _fit(_model(), epochs=3, callbacks=[callbacks.BackupAndRestore(folder, **options)])


def folder_of_tensorboard():
    board = callbacks.TensorBoard("logs", write_graph=False)
    board.set_model(_model())
    return board._train_dir
