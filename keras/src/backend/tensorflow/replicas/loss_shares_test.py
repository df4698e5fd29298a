"""Tests that the replicas' losses add up to that of the global batch."""

import functools
import types
import warnings
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import layers
from keras.src import losses
from keras.src import models
from keras.src import ops
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.backend.tensorflow.replicas import context
from keras.src.backend.tensorflow.replicas import counts
from keras.src.backend.tensorflow.replicas import meetings
from keras.src.utils import rng_utils


def setUpModule():
    util.split_cpu()


class Penalty(layers.Layer):
    """Adds a loss, and leaves its input for `compute_loss` to pick up."""

    def call(self, x):
        self.add_loss(ops.mean(x**2))
        self.seen = x
        return x


class CustomLoss(models.Sequential):
    def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
        loss = 2 * super().compute_loss(x, y, y_pred, sample_weight)
        return loss + ops.sum(self.layers[1].seen ** 2) / 10


class CustomStep(models.Sequential):
    def train_step(self, data):
        x, y = data
        with tf.GradientTape() as tape:
            loss = self.compute_loss(y=y, y_pred=self(x))
        weights = self.trainable_weights
        self.optimizer.apply(tape.gradient(loss, weights), weights)
        return {"steps": self.optimizer.iterations}


LEFT = types.SimpleNamespace()


class Leaves(layers.Layer):
    """Leaves its input outside the model."""

    def call(self, x):
        LEFT.tensor = x
        return x


class ReadsLeft(models.Sequential):
    def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
        loss = super().compute_loss(x, y, y_pred, sample_weight)
        return loss + ops.sum(LEFT.tensor**2) / 10


class AveragesItself(models.Sequential):
    def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
        values = super().compute_loss(x, y, y_pred, sample_weight)
        replicas = tf.distribute.get_strategy().num_replicas_in_sync
        return ops.mean(values) / replicas


class OwnCall(losses.Loss):
    def __init__(self):
        self.name = "own_call"

    def __call__(self, y, y_pred, sample_weight=None):
        return averaged(y, y_pred)


class DividedSum(losses.MeanSquaredError):
    def __call__(self, y, y_pred, sample_weight=None):
        replicas = tf.distribute.get_strategy().num_replicas_in_sync
        return super().__call__(y, y_pred) / (y.shape[0] * replicas)


def leaving(strategy, cls=ReadsLeft, loss="mse", **kwargs):
    with strategy.scope():
        model = cls(util.dense_model(Leaves()).layers)
        model.build((None, 4))
        model.compile("sgd", loss, **kwargs)
    return model


class HandScaled(models.Sequential):
    def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
        return averaged(y, y_pred) + tf.nn.scale_regularization_loss(
            sum(self.losses)
        )


class Decorated(CustomStep):
    train_step = tf.function(CustomStep.train_step)


class DecoratedLoss(models.Sequential):
    @tf.function
    def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
        return super().compute_loss(x, y, y_pred, sample_weight)


def plain_mean(y, y_pred):
    return tf.reduce_mean((y - y_pred) ** 2)


def averaged(y, y_pred):
    errors = ops.mean((y - y_pred) ** 2, axis=-1)
    return tf.nn.compute_average_loss(errors, global_batch_size=6)


def nested(y, y_pred):
    return losses.MeanSquaredError()(y, y_pred)


def positive_only(y, y_pred):
    return tf.boolean_mask((y - y_pred) ** 2, y > 0)


def compiled(strategy, loss="mse", cls=models.Sequential, penalty=True):
    with strategy.scope():
        rng_utils.set_random_seed(0)
        first = layers.Dense(3, kernel_regularizer="l2" if penalty else None)
        middle = [Penalty()] if penalty else []
        model = cls([layers.Input((4,)), first, *middle, layers.Dense(2)])
        model.compile("sgd", loss)
    return model


def train(strategy, rows=7, **kwargs):
    """By default the last batch leaves a replica empty."""
    model = compiled(strategy, **kwargs)
    return util.fit(model, *util.arrays(rows), batch_size=6)


def step_ops(model, data):
    strategy = model.distribute_strategy
    model.make_test_function()
    step = tf.function(lambda batch: model.test_function([batch]))
    batch = next(iter(strategy.experimental_distribute_dataset(data)))
    graph = step.get_concrete_function(batch).graph.as_graph_def()
    return {node.op for f in graph.library.function for node in f.node_def}


def warned(run, *args, **kwargs):
    """What `run` returns, and what Keras's replicas warned of meanwhile."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = run(*args, **kwargs)
    messages = [str(warning.message) for warning in caught]
    return result, [message for message in messages if "replica" in message]


class EmptyReplicaTest(absltest.TestCase):
    def test_with_additional_losses(self):
        util.assert_like_one_device(train)


class LayerStateTest(absltest.TestCase):
    def test_containers_that_are_cyclic_or_deep(self):
        def case(strategy):
            model = compiled(strategy, cls=CustomLoss)
            cyclic, deep, shared = {}, [], []
            cyclic["self"] = cyclic
            for _ in range(5000):
                deep = [deep]
            for _ in range(100):
                shared = [shared, shared]
            vars(model.layers[1]).update(a=cyclic, b=deep, c=shared)
            loss = losses.MeanSquaredError("mean_with_sample_weight")
            with strategy.scope():
                model.compile("sgd", loss)
            weights = np.arange(7.0) + 1
            return util.fit(model, *util.arrays(7), sample_weight=weights)

        util.assert_like_one_device(case)

    def test_an_eager_step_does_not_read_all_of_a_huge_container(self):
        class Table(list):
            read = 0

            def __iter__(self):
                for item in super().__iter__():
                    self.read += 1
                    yield item

        layer = Penalty()
        vars(layer)["table"] = table = Table(range(10**6))
        layer.seen = own = tf.ones(1)
        with meetings.kept_state(layer):
            layer.seen = tf.zeros(1)
        self.assertIs(layer.seen, own)
        self.assertLessEqual(table.read, 1000)


@pytest.mark.slow
class GlobalBatchTest(parameterized.TestCase):
    @parameterized.named_parameters(
        ("sum", {"loss": losses.MeanSquaredError("sum"), "rows": 9}),
        ("none", {"loss": losses.MeanSquaredError(None), "penalty": False}),
        ("some_terms", {"loss": positive_only, "rows": 6}),
        ("some_terms_in_step", {"loss": positive_only, "cls": CustomStep}),
        ("scalar", {"loss": plain_mean}),
        ("only_add_loss", {"loss": None}),
        ("compute_loss", {"cls": CustomLoss}),
        ("train_step", {"cls": CustomStep}),
    )
    def test_like_one_device(self, kwargs):
        util.assert_like_one_device(functools.partial(train, **kwargs))

    def test_several_inputs_and_outputs(self):
        x, y = util.arrays(13)

        def case(strategy):
            with strategy.scope():
                rng_utils.set_random_seed(0)
                inputs = {name: layers.Input((4,)) for name in "ab"}
                hidden = inputs["a"] * inputs["b"]
                outputs = {name: layers.Dense(2)(hidden) for name in "pq"}
                model = models.Model(inputs, outputs)
                loss = {"p": losses.MeanSquaredError("sum"), "q": "mae"}
                model.compile("sgd", loss, {"p": 0.1, "q": 2.0})
            data = {"a": x, "b": x + 1}, {"p": y, "q": -y}
            return util.fit(model, *data, batch_size=5)

        util.assert_like_one_device(case)

    @parameterized.parameters(False, True)
    def test_own_metric_leaves_the_weights_alone(self, run_eagerly):
        def case(strategy):
            with strategy.scope():
                model = util.dense_model()
                model.compile(
                    "sgd",
                    tf.function(positive_only),
                    metrics=[lambda y, y_pred: y - y_pred],
                    run_eagerly=run_eagerly,
                )
            x, y = util.arrays(4)
            y = np.abs(y) * np.float32([[1, 1], [1, 1], [1, -1], [-1, 1]])
            return util.fit(model, x, y, batch_size=4)

        util.assert_like_one_device(case)

    def test_step_that_is_a_tf_function(self):
        class Branching(CustomStep):
            @tf.function
            def train_step(self, data):
                x, y = data
                if tf.size(x) >= 0:  # This needs AutoGraph.
                    x = 2 * x
                return CustomStep.train_step(self, (x, y))

        def case(strategy):
            model = compiled(strategy, cls=Branching)
            results = []
            for _ in range(2):
                results.append(util.fit(model, *util.arrays(7), batch_size=6))
                model.make_train_function(force=True)
            return results

        util.assert_like_one_device(case)

    def test_layer_that_keeps_weights_beside_tensors(self):
        class Masked(layers.Layer):
            def build(self, shape):
                weight = self.add_weight(shape[1:], "ones")
                self.parts = {"w": weight, "mask": tf.constant([1.0, 0, 1])}
                self.listed = [weight, tf.ones(3)]

            def call(self, x):
                self.parts["seen"] = x
                return x * self.parts["w"] * self.parts["mask"]

        def case(strategy):
            with strategy.scope():
                model = util.dense_model(Masked())
                model.compile("sgd", "mse")
            return util.fit(model, *util.arrays(7), batch_size=6)

        util.assert_like_one_device(case)

    def test_train_on_batch_counts_a_sum_once(self):
        def case(strategy):
            model = compiled(strategy, losses.MeanSquaredError("sum"))
            return model.train_on_batch(*util.arrays(5)), model.get_weights()

        util.assert_like_one_device(case)


@pytest.mark.slow
class NoSilenceTest(parameterized.TestCase):
    def test_own_step_warns_once_if_rows_misjudge_the_counts(self):
        model = compiled(
            util.mirrored(2), tf.function(positive_only), CustomStep, False
        )
        x, y = util.arrays(4)
        self.assertEmpty(warned(util.fit, model, x, np.abs(y))[1])
        y = np.abs(y) * np.float32([[1], [1], [1], [-1]])
        (message,) = warned(util.fit, model, x, y, epochs=2)[1]
        self.assertIn("not in proportion", message)

    @mock.patch.object(counts, "UNEVEN", None)  # As on stock TensorFlow.
    def test_tf_function_warns_only_of_uneven_batches(self):
        model = compiled(util.mirrored(2), cls=DecoratedLoss, penalty=False)
        self.assertEmpty(warned(util.fit, model, *util.arrays(6))[1])
        self.assertEmpty(warned(util.fit, model, *util.arrays(4))[1])
        (message,) = warned(util.fit, model, *util.arrays(5), epochs=2)[1]
        self.assertIn("`tf.function`", message)

    def test_tf_function_warns_of_counts_that_it_hides(self):
        loss = losses.MeanSquaredError("mean_with_sample_weight")
        model = compiled(util.mirrored(2), loss, DecoratedLoss, False)
        weights = np.arange(6.0)
        _, (message,) = warned(
            util.fit, model, *util.arrays(6), sample_weight=weights
        )
        self.assertIn("`tf.function`", message)

    def test_jit_compile_warns(self):
        model = compiled(util.mirrored(2), penalty=False)
        model._jit_compile = True  # As before 3.16, which refuses it.
        batch = tuple(map(tf.constant, util.arrays(6)))
        model.make_test_function()
        step = tf.function(lambda: model.test_function([batch]))
        # A CPU cannot run it.
        (message,) = warned(step.get_concrete_function)[1]
        self.assertIn("jit_compile=False", message)

    def test_float8_warns(self):
        with util.mirrored(2).scope():
            model = util.dense_model()
            model.layers[0].quantize("float8")
            model.compile("sgd", "mse")
        self.assertEmpty(warned(model.evaluate, *util.arrays(6), verbose=0)[1])
        (message,) = warned(util.fit, model, *util.arrays(6))[1]
        self.assertIn("float8", message)

    def test_scalar_in_a_tf_function_warns(self):
        model = compiled(util.mirrored(2), plain_mean, DecoratedLoss, False)
        (message,) = warned(util.fit, model, *util.arrays(6))[1]
        self.assertIn("returns a scalar", message)

    def test_scalar_mean_of_an_empty_replica_in_an_own_step(self):
        class Logs(models.Sequential):
            def train_step(self, data):
                return {"own": self.compute_loss(None, data[1], self(data[0]))}

        model = compiled(util.mirrored(2), plain_mean, Logs)
        result = util.fit(model, *util.arrays(5), batch_size=4)
        self.assertTrue(np.isfinite(list(result["epochs"].values())).all())

    def test_every_tpu_strategy_is_known(self):
        for cls in (
            tf.distribute.TPUStrategy,
            tf.distribute.experimental.TPUStrategy,
            tf.compat.v1.distribute.experimental.TPUStrategy,
        ):
            self.assertTrue(context.on_tpu(object.__new__(cls)))
        self.assertFalse(context.on_tpu(util.mirrored(2)))


@pytest.mark.slow
class NoHarmTest(parameterized.TestCase):
    @parameterized.named_parameters(
        ("compute_average_loss", {"loss": averaged, "penalty": False}, 9),
        ("own_call", {"loss": OwnCall(), "penalty": False}, 6),
        ("loss_in_a_loss", {"loss": nested}, 6),
        ("compute_loss", {"cls": HandScaled, "loss": None}, 6),
        ("decorated_train_step", {"cls": Decorated}, 6),
    )
    def test_right_weights_stay_right(self, kwargs, rows):
        util.assert_like_one_device(
            lambda strategy: train(strategy, rows, **kwargs)["weights"]
        )

    @parameterized.parameters(False, True)
    def test_tensor_left_outside_the_model(self, run_eagerly):
        def case(strategy):
            model = leaving(strategy, run_eagerly=run_eagerly)
            return util.fit(model, *util.arrays(11), batch_size=5)

        util.assert_like_one_device(case)

    def test_metric_of_a_tensor_left_outside_the_model(self):
        def left(y, y_pred):
            return ops.sum(LEFT.tensor, axis=-1)

        def case(strategy):
            model = leaving(strategy, models.Sequential, metrics=[left])
            return model.evaluate(*util.arrays(6), verbose=0)

        util.assert_like_one_device(case)

    def test_warns_only_of_a_tensor_that_a_meeting_replaced(self):
        def warnings_of(make):
            loss = losses.MeanSquaredError("mean_with_sample_weight")
            model = make(util.mirrored(2), loss=loss)
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                util.fit(model, *util.arrays(6), sample_weight=np.ones(6))
            return [w for w in caught if "another replica" in str(w.message)]

        self.assertNotEmpty(warnings_of(leaving))
        on_a_layer = functools.partial(compiled, cls=CustomLoss)
        self.assertEmpty(warnings_of(on_a_layer))

    @parameterized.named_parameters(
        ("in_compute_loss", losses.MeanSquaredError(None), AveragesItself),
        ("in_the_loss", DividedSum("sum"), models.Sequential),
    )
    def test_train_on_batch_averaged_by_hand(self, loss, cls):
        def case(strategy):
            model = compiled(strategy, loss, cls, penalty=False)
            return model.train_on_batch(*util.arrays(5)), model.get_weights()

        util.assert_like_one_device(case)

    def test_custom_loop_keeps_a_local_mean_over_n(self):
        strategy = util.mirrored(2)
        model = compiled(strategy, penalty=False)

        def step():
            rows = (
                1 + tf.distribute.get_replica_context().replica_id_in_sync_group
            )
            y = tf.ones((rows, 2))
            return nested(y, 3 * y), model.compute_loss(y=y, y_pred=3 * y)

        values = strategy.experimental_local_results(strategy.run(step))
        util.assert_same(values, ((2.0, 2.0), (2.0, 2.0)))

    def test_one_process_needs_no_collective_to_count(self):
        model = compiled(util.mirrored(2))
        x, y = util.arrays(7)
        model.evaluate(x, y, verbose=0)
        data = tf.data.Dataset.from_tensors((x, y))
        found = step_ops(model, data)
        self.assertIn("MulNoNan", found)
        self.assertEmpty([op for op in found if "Collective" in op])


if __name__ == "__main__":
    absltest.main()
