"""Tests stateful RNNs on several replicas."""

import numpy as np
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import layers
from keras.src import models
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.utils import rng_utils


def setUpModule():
    util.split_cpu()


X = np.random.RandomState(0).randn(12, 2, 3).astype("float32")
Y = util.arrays(12)[1]


def stateful(strategy, rows, layer=layers.SimpleRNN):
    with strategy.scope():
        rng_utils.set_random_seed(0)
        rnn = layer(2, stateful=True, unroll=True)
        return models.Sequential([layers.Input((2, 3), batch_size=rows), rnn])


def predict(strategy, model, x, rows):
    step = tf.function(
        lambda x: strategy.run(model, (x,)),
        input_signature=[tf.TensorSpec((rows, 2, 3))],
        autograph=False,
    )
    return [strategy.experimental_local_results(step(x))[1] for _ in range(2)]


class StatefulRNNTest(parameterized.TestCase):
    def skip_unless_unknown_batch_sizes_trace(self):
        model = stateful(util.one_device(), 2)
        try:
            tf.function(model, autograph=False).get_concrete_function(
                tf.TensorSpec((None, 2, 3))
            )
        except tf.errors.OperatorNotAllowedInGraphError:
            self.skipTest("Keras 3.12 and 3.13 need a static batch size.")

    @parameterized.product(
        layer=[layers.SimpleRNN, layers.LSTM, layers.GRU], rows=[2, None]
    )
    def test_state_of_the_global_batch_is_refused(self, layer, rows):
        if rows is None:
            self.skip_unless_unknown_batch_sizes_trace()
        strategy = util.mirrored(2)
        model = stateful(strategy, 4, layer).layers[0]
        error = ValueError if rows else tf.errors.InvalidArgumentError
        with self.assertRaisesRegex(error, "cannot be distributed.* 4 rows"):
            predict(strategy, model, X[:2], rows)

    def test_fit_refuses_it_too(self):
        strategy = util.mirrored(2)
        with strategy.scope():
            model = stateful(strategy, 4)
            model.compile("sgd", "mse")
        data = tf.data.Dataset.from_tensors((X[:4], Y[:4]))
        errors = ValueError, RuntimeError  # Older releases wrap it.
        with self.assertRaisesRegex(errors, "cannot be distributed"):
            model.fit(data, shuffle=False, verbose=0)

    def test_unknown_batch_size_that_fits(self):
        self.skip_unless_unknown_batch_sizes_trace()
        strategy = util.mirrored(2)
        plain = stateful(util.one_device(), 2)
        util.assert_same(
            predict(strategy, stateful(strategy, 2), X[:2], None),
            [plain(X[:2]).numpy() for _ in range(2)],
        )

    def test_state_of_one_replica_trains_like_one_device(self):
        def case(strategy):
            model = stateful(strategy, 4 // strategy.num_replicas_in_sync)
            with strategy.scope():
                model.compile("sgd", "mse")
            weights = []
            for _ in range(2):
                weights += util.fit(model, X, Y, batch_size=4)["weights"]
                model.layers[0].reset_state()
            return weights

        util.assert_like_one_device(case)


if __name__ == "__main__":
    absltest.main()
