"""Tests compiled losses that return a scalar, on replicas and workers."""

import functools
import unittest
import warnings

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import layers
from keras.src import losses
from keras.src import metrics
from keras.src import models
from keras.src import ops
from keras.src import version
from keras.src.backend import Variable
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.utils import rng_utils

TAKES_DATASETS_FROM_FUNCTIONS = not version.__version__.startswith("3.8.")


def setUpModule():
    util.split_cpu()


def plain_mean(y, p):
    return tf.reduce_mean((y - p) ** 2)


def contrastive(y, p):
    logits = tf.matmul(p, y, transpose_b=True)
    labels = tf.range(tf.shape(y)[0])
    return tf.reduce_mean(
        tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
    )


def errors(y, p):
    return tf.reduce_mean((y - p) ** 2, axis=-1)


def count():
    return tf.distribute.get_strategy().num_replicas_in_sync


def held(strategy, scale):
    @tf.function
    def loss(y, p):
        return scale(y, p) / strategy.num_replicas_in_sync

    return loss


def gathering(y, p):
    if replica := tf.distribute.get_replica_context():
        y, p = replica.all_gather((y, p), axis=0)
    return contrastive(y, p) / count()


def reducing(y, p):
    rows = tf.cast(tf.shape(y)[0], "float32")
    if replica := tf.distribute.get_replica_context():
        rows = replica.all_reduce("SUM", rows)
    return tf.reduce_sum(errors(y, p)) / rows


LOSSES = {
    "dice": lambda y, p: losses.Dice()(ops.abs(y), ops.sigmoid(p)),
    "contrastive": contrastive,
    "compiled": tf.function(plain_mean),
    "fixed_size": lambda y, p: tf.reduce_sum(errors(y, p)) / 6,
    "average": lambda y, p: tf.nn.compute_average_loss(errors(y, p)),
    "two_losses": lambda y, p: losses.Huber()(y, p) + plain_mean(y, p),
    "count": lambda y, p: plain_mean(y, p) / count(),
}


def train(loss, strategy, rows=11, **options):
    """Two replicas get 3 + 2 rows twice, and then 1 + 0."""
    with strategy.scope():
        model = util.dense_model(kernel_regularizer="l2")
        model.compile("sgd", LOSSES.get(loss, loss), **options)
    return util.fit(model, *util.arrays(rows), batch_size=5)


def random_loss(seed):
    """A scalar made of reductions, ratios, masks and products of rows."""

    def loss(y, p):
        rng = np.random.RandomState(seed)

        def pick(*choices):
            return choices[rng.randint(len(choices))]()

        def table(depth):
            if not depth:
                return pick(lambda: p, lambda: y - p, lambda: y * tf.tanh(p))
            a = table(depth - 1)
            return pick(
                lambda: a * tf.cast(y > rng.randn() / 2, a.dtype),
                lambda: a - tf.reduce_mean(a, axis=0),
                lambda: tf.nn.softmax(a @ tf.transpose(y)) @ table(0),
                lambda: tf.cumsum(a) / 3,
                lambda: a * tf.reverse(table(0), [0]),
            )

        def scalar(depth):
            if not depth:
                a = table(rng.randint(3))
                return pick(
                    lambda: tf.reduce_mean(a**2),
                    lambda: tf.reduce_sum(a**2) / 7,
                    lambda: tf.reduce_logsumexp(a),
                    lambda: tf.reduce_sum(tf.boolean_mask(a, y > 0) ** 2) / 7,
                )
            a, b = scalar(depth - 1), scalar(rng.randint(depth))
            return pick(
                lambda: a + b, lambda: a / (1 + b**2), lambda: a * tf.tanh(b)
            )

        return scalar(2)

    return loss


def random_losses(seed, strategy):
    """One for each of four outputs, on batches of a random size."""
    rng = np.random.RandomState(seed)
    with strategy.scope():
        rng_utils.set_random_seed(0)
        x = layers.Input((4,))
        outputs = [layers.Dense(2, name=name)(x) for name in "abcd"]
        model = models.Model(x, outputs)
        chosen = [random_loss(4 * seed + i) for i in range(4)]
        model.compile("sgd", chosen, loss_weights=list(rng.rand(4)))
    size = rng.randint(2, 9)
    x, y = util.arrays(2 * size + rng.randint(1, size + 1), seed)
    return util.fit(model, x, [y, -y, y + 1, 2 * y], batch_size=size)


def masked_mean(y, p):
    terms = losses.sparse_categorical_crossentropy(y, p)
    kept = tf.cast(y != 0, terms.dtype)
    return tf.reduce_sum(terms * kept) / tf.reduce_sum(kept)


def padded(strategy, loss=masked_mean, key="weights"):
    """Each replica pads its two rows to their own length."""
    if not TAKES_DATASETS_FROM_FUNCTIONS:
        raise unittest.SkipTest("Keras takes such datasets from 3.9 on")
    with strategy.scope():
        rng_utils.set_random_seed(0)
        embed = layers.Embedding(4, 3, mask_zero=True)
        model = models.Sequential(
            [layers.Input((None,)), embed, layers.Dense(4, "softmax")]
        )
        model.compile("sgd", loss)
    rng = np.random.RandomState(0)
    lengths = [2, 3, 5, 1, 4, 4, 1, 2]
    rows = tf.ragged.constant([rng.randint(1, 4, n) for n in lengths])
    rows = tf.data.Dataset.from_tensor_slices(rows).map(lambda x: (x, x))

    def batches(size, shards=1, shard=0):
        return rows.padded_batch(size).shard(shards, shard)

    if strategy.num_replicas_in_sync == 1:
        return util.fit(model, batches(4))[key]
    data = strategy.distribute_datasets_from_function(
        lambda c: batches(2, c.num_input_pipelines, c.input_pipeline_id)
    )
    return util.fit(model, data, steps_per_epoch=2)[key]


def static_sizes(strategy):
    def loss(y, p):
        return tf.reduce_sum((y - p) ** 2) / (p.shape[0] * p.shape[1])

    with strategy.scope():
        model = util.dense_model()
        model.compile("sgd", loss)
    return util.fit(model, *util.arrays(8), batch_size=4)["weights"]


def on_batch(strategy):
    with strategy.scope():
        model = util.dense_model()
        model.compile("sgd", LOSSES["fixed_size"])
    data = util.arrays(5)
    logs = model.train_on_batch(*data), model.test_on_batch(*data)
    return logs, model.get_weights()


def without_warnings(case, *args, **kwargs):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*replica")
        return case(*args, **kwargs)


class ScalarLossTest(absltest.TestCase):
    def test_random_losses(self):
        case = functools.partial(without_warnings, random_losses, 0)
        util.assert_like_one_device(case)


@pytest.mark.slow
class MoreScalarLossesTest(parameterized.TestCase):
    @parameterized.parameters((1, 2), (2, 3), (3, 3))
    def test_random_losses(self, seed, replicas):
        case = functools.partial(random_losses, seed)
        util.assert_like_one_device(case, replicas)

    @parameterized.parameters(*LOSSES)
    def test_loss(self, name):
        case = functools.partial(without_warnings, train, name)
        util.assert_like_one_device(case)

    @parameterized.parameters({"run_eagerly": True}, {"steps_per_execution": 2})
    def test_options(self, **options):
        util.assert_like_one_device(lambda s: train(contrastive, s, **options))

    @parameterized.parameters(padded, static_sizes, on_batch)
    def test_case(self, case):
        util.assert_like_one_device(case)

    def test_beside_a_loss_for_each_example_with_weights(self):
        def case(strategy):
            with strategy.scope():
                rng_utils.set_random_seed(0)
                x = layers.Input((4,))
                a, b = (layers.Dense(2, "sigmoid", name=n)(x) for n in "ab")
                model = models.Model(x, [a, b])
                model.compile("sgd", [losses.Tversky(), "mse"])
            x, y = util.arrays(11)
            y, weights = [np.abs(y)] * 2, [np.arange(11.0)] * 2
            result = util.fit(model, x, y, 5, sample_weight=weights)
            return result, model.evaluate(x, y, 5, verbose=0)

        util.assert_like_one_device(case)

    def test_mixed_precision(self):
        def case(strategy):
            with strategy.scope():
                rng_utils.set_random_seed(0)
                dense = layers.Dense(2, dtype="mixed_bfloat16")
                model = models.Sequential([layers.Input((4,)), dense])
                model.compile("sgd", contrastive)
            return util.fit(model, *util.arrays(11), batch_size=5)["weights"]

        util.assert_same(case(util.mirrored(2)), case(util.one_device()), 2e-4)

    def test_saturated_softmax_keeps_its_logits(self):
        def case(strategy):
            with strategy.scope():
                rng_utils.set_random_seed(0)
                dense = layers.Dense(2, "softmax")
                model = models.Sequential([layers.Input((4,)), dense])
                model.compile("sgd", masked_mean)
            x = 100 * util.arrays(6)[0]
            return util.fit(model, x, np.ones(6))["weights"]

        util.assert_like_one_device(case)

    @parameterized.parameters(False, True)
    def test_loss_with_variables(self, compiled):
        def case(strategy):
            with strategy.scope():
                model = util.dense_model()
                scale = Variable(2.0)
                model._trainable_variables.append(scale)
                center = Variable([0.0, 0.0], trainable=False)
                seen = metrics.Mean()

                def loss(y, p):
                    value = plain_mean(y, (p - center) * scale)
                    center.assign((center + tf.reduce_mean(p, axis=0)) / 2)
                    seen.update_state(value)
                    return value

                model.compile("sgd", tf.function(loss) if compiled else loss)
            weights = util.fit(model, *util.arrays(11), batch_size=5)["weights"]
            return weights, center.numpy(), np.array(seen.result())

        util.assert_like_one_device(case)

    @parameterized.parameters(gathering, reducing)
    def test_loss_with_a_collective_stays_right(self, loss):
        util.assert_like_one_device(
            lambda s: without_warnings(train, loss, s, 10)["weights"]
        )

    def test_count_of_a_held_strategy_stays_right(self):
        strategy = util.mirrored(2)
        expected = train("fixed_size", util.one_device())["weights"]
        loss = held(strategy, lambda y, p: tf.reduce_sum(errors(y, p)) / 3)
        for _ in range(2):  # The second `compile` finds the first one's traces.
            result = without_warnings(train, loss, strategy)
            util.assert_same(result["weights"], expected)

    def test_count_that_an_earlier_trace_hides_is_one(self):
        strategy = util.mirrored(2)
        loss = held(strategy, plain_mean)
        loss.get_concrete_function(*[tf.TensorSpec((None, 2))] * 2)
        expected = train(plain_mean, util.one_device())
        util.assert_same(train(loss, strategy), expected)

    @parameterized.parameters(
        ("stacked", 8), ("stacked", 7), ("reshaped", 8), ("complex", 8)
    )
    def test_sum_that_cannot_take_joined_rows_stays_right(self, kind, rows):
        def case(strategy):
            own = 4 // strategy.num_replicas_in_sync
            output, read = {
                "stacked": (lambda p: tf.stack([p, p, 2 * p]), lambda p: p[2]),
                "reshaped": (lambda p: p, lambda p: tf.reshape(p, (own, 2))),
                "complex": (lambda p: tf.complex(p, p), tf.abs),
            }[kind]

            class Model(models.Model):
                def call(self, x):
                    return output(self.dense(x))

            class Sum(losses.Loss):
                def __call__(self, y, p, sample_weight=None):
                    return tf.reduce_sum((y - read(p)) ** 2) / 4

            with strategy.scope():
                model = Model()
                model.dense = util.dense_model()
                model.compile("sgd", Sum())
            data = tf.data.Dataset.from_tensor_slices(util.arrays(rows))
            return util.fit(model, data.batch(4, rows == 8))["weights"]

        util.assert_like_one_device(case)

    def test_logarithm_of_padded_outputs(self):
        def loss(y, p):
            chosen = tf.one_hot(tf.cast(y, "int32"), 4)[..., 1:]
            return -tf.reduce_sum(chosen * tf.math.log(p[..., 1:])) / 4

        util.assert_like_one_device(lambda s: padded(s, loss, "epochs"))

    def test_loss_that_reads_a_tensor_of_call_keeps_its_numbers(self):
        class Keeps(layers.Layer):
            def call(self, x):
                self.seen = x
                return x

        def case(strategy):
            with strategy.scope():
                layer = Keeps()
                model = util.dense_model(layer)
                model.compile(
                    "sgd", lambda y, p: ops.sum((p - layer.seen[:, :2]) ** 2)
                )
            return util.fit(model, *util.arrays(7), batch_size=4)["weights"]

        with self.assertWarnsRegex(UserWarning, "`call` has left"):
            util.assert_like_one_device(case)


WORKER_CASES = {
    "random": functools.partial(random_losses, 4),
    "loop": functools.partial(train, "contrastive", steps_per_execution=3),
    "eager": functools.partial(train, "contrastive", run_eagerly=True),
    "on_batch": on_batch,
}
if TAKES_DATASETS_FROM_FUNCTIONS:
    WORKER_CASES["padded"] = padded
# Before 3.16 a step sees the shapes of the dataset, which on workers lack rows.
if tuple(map(int, version.__version__.split(".")[:2])) >= (3, 16):
    WORKER_CASES["static_sizes"] = static_sizes


@pytest.mark.slow
class WorkersTest(parameterized.TestCase):
    @parameterized.parameters((1, *WORKER_CASES), (2, "random"))
    def test_like_one_device(self, devices, *names):
        cases = {name: WORKER_CASES[name] for name in names}
        workers = util.Workers(cases, devices=devices)
        for name, case in cases.items():
            expected = case(util.one_device())
            for result in workers.results(name):
                util.assert_same(result, expected)


if __name__ == "__main__":
    absltest.main()
