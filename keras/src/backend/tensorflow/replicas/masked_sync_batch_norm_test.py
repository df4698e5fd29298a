"""Tests synchronized `BatchNormalization` with a mask, on replicas."""

import numpy as np
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import layers
from keras.src import testing
from keras.src.backend.tensorflow import distribute_test_util as util

X = np.random.RandomState(0).randn(6, 4, 3).astype("float32")
MASK = np.arange(4) < np.array([[4], [3], [4], [1], [0], [2]])


def setUpModule():
    util.split_cpu()


def normalize(strategy, ends, mask=MASK, synchronized=True, compiled=False):
    """Outputs, gradients and statistics. Replica i's rows end at `ends[i]`."""
    with strategy.scope():
        strategy = tf.distribute.get_strategy()
        layer = layers.BatchNormalization(
            synchronized=synchronized, momentum=0.5
        )
        layer.build(X.shape)

    def replica_step():
        i = tf.distribute.get_replica_context().replica_id_in_sync_group
        rows = slice(tf.constant([0, *ends])[i], tf.constant(ends)[i])
        x = tf.constant(X)[rows]
        own_mask = None if mask is None else tf.constant(mask)[rows]
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x, training=True, mask=own_mask)
            loss = tf.reduce_sum(tf.sin(y))
        return y, *tape.gradient(loss, [x, layer.gamma])

    def step():
        return strategy.experimental_local_results(strategy.run(replica_step))

    results = (tf.function(step, autograph=False) if compiled else step)()
    y, d_x, d_gamma = zip(*results)
    return {
        "outputs": np.concatenate(y),
        "gradients": [np.concatenate(d_x), np.sum(d_gamma, 0)],
        "statistics": layer.get_weights()[2:],
    }


class MaskedSyncTest(testing.TestCase, parameterized.TestCase):
    @parameterized.named_parameters(
        ("even", [3, 6], {"compiled": True}),
        ("one_replica_all_masked", [4, 5, 6], {}),
        ("empty_replica", [6, 6], {}),
        ("empty_replica_without_mask", [6, 6], {"mask": None}),
    )
    def test_as_one_device(self, ends, kwargs):
        util.assert_same(
            normalize(util.mirrored(len(ends)), ends, **kwargs),
            normalize(util.one_device(), [6], **kwargs),
        )

    def test_unsynchronized_layer_keeps_to_its_replica(self):
        split = normalize(util.mirrored(2), [3, 6], synchronized=False)
        first = normalize(util.one_device(), [3], synchronized=False)
        util.assert_same(split["outputs"][:3], first["outputs"])


if __name__ == "__main__":
    absltest.main()
