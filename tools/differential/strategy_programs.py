"""Programs through the patches for collective keys, class weights and stateful RNNs."""

import keras
import numpy as np
import tensorflow as tf
from sweep import mirrored

_X = np.random.RandomState(0).randn(4, 2, 3).astype("float32")


def _on_replicas(strategy, fn):
    step = tf.function(lambda: strategy.run(fn), autograph=False)
    return [strategy.experimental_local_results(step()) for _ in range(2)]


def strategy_with_its_own_keys():
    class Own(tf.distribute.MirroredStrategy):
        _collective_key_base = 5000

    def replica():
        return tf.distribute.get_replica_context().all_reduce("SUM", tf.ones(3))

    return _on_replicas(Own(["CPU:0", "CPU:1"]), replica)


def loss_in_numpy_function_with_a_global_batch_size():
    def body(losses):
        return tf.nn.compute_average_loss(losses, global_batch_size=8).numpy()

    return _on_replicas(mirrored(), lambda: tf.numpy_function(body, [_X[:, 0, 0]], tf.float32))


def stateful_rnn_built_for_one_replica():
    with mirrored().scope():
        rnn = keras.layers.SimpleRNN(2, stateful=True, unroll=True)
        rnn.build(_X.shape)
    return _on_replicas(mirrored(), lambda: rnn(tf.constant(_X)))


def class_weight_with_a_plain_dataset():
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, "softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy")
    data = tf.data.Dataset.from_tensors((_X[:, 0], [0, 1, 1, 0]))
    model.fit(data, class_weight={0: 1.0, 1: 3.0}, shuffle=False, verbose=0)
    return model.get_weights()
