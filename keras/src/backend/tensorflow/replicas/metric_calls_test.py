import warnings

import numpy as np
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import layers
from keras.src import losses
from keras.src import metrics
from keras.src import models
from keras.src import testing
from keras.src.backend.tensorflow import strategies_test_util
from keras.src.losses import loss as loss_module

Y_TRUE = np.zeros((2, 1), "float32")
Y_PRED = np.full((2, 1), 2.0, "float32")


def setUpModule():
    strategies_test_util.split_cpu()


def mse(y_true, y_pred):
    return losses.MeanSquaredError()(y_true, y_pred)


def in_cond(y_true, y_pred):
    return tf.cond(y_pred[0, 0] > 0, lambda: mse(y_true, y_pred), lambda: 0.0)


def in_py_function(y_true, y_pred):
    value = tf.py_function(mse, [y_true, y_pred], "float32")
    return tf.reshape(value, [])


def unscaled_by_hand(y_true, y_pred):
    return loss_module.unscale_loss_for_distribution(mse(y_true, y_pred))


def as_users_code(definition):
    """AutoGraph passes over Keras's modules, and in a checkout this is one."""
    definition.__module__ = "__main__"
    return definition


@as_users_code
class Subclass(metrics.Metric):
    def __init__(self):
        super().__init__()
        self.last = tf.Variable(
            0.0, synchronization=tf.VariableSynchronization.ON_READ
        )

    @as_users_code
    def update_state(self, y_true, y_pred):
        if y_pred[0, 0] > 0:  # Needs AutoGraph.
            self.last.assign(mse(y_true, y_pred))

    def result(self):
        return self.last.read_value()


class CompiledSubclass(Subclass):
    @tf.function
    def update_state(self, y_true, y_pred):
        self.last.assign(mse(y_true, y_pred))


class MetricCallsTest(testing.TestCase, parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.strategy = strategies_test_util.mirrored(2)

    def shares(self, metric, loss, compiled=True):
        """Each replica's result of `metric`, and its `loss` after that."""

        def step():
            y_true, y_pred = tf.constant(Y_TRUE), tf.constant(Y_PRED)
            return metric(y_true, y_pred), loss(y_true, y_pred)

        @as_users_code
        def converted_step():
            metric.update_state(tf.constant(Y_TRUE), tf.constant(Y_PRED))
            return metric.result(), loss(Y_TRUE, Y_PRED)

        if compiled:
            result = tf.function(lambda: self.strategy.run(converted_step))()
        else:
            result = self.strategy.run(step)
        return np.array(self.strategy.experimental_local_results(result))

    def test_loss_object_in_compile(self):
        with self.strategy.scope():
            model = models.Sequential([layers.Input((1,)), layers.Identity()])
            model.compile(
                loss=losses.MeanSquaredError(),
                metrics=[losses.MeanAbsoluteError(), in_py_function],
            )
        logs = model.evaluate(Y_PRED, Y_TRUE, verbose=0)
        self.assertAllClose(logs, [4.0, 2.0, 4.0])

    @parameterized.product(
        fn=[mse, in_cond, in_py_function, unscaled_by_hand],
        compiled=[False, True],
    )
    def test_function(self, fn, compiled):
        with self.strategy.scope():
            metric = metrics.MeanMetricWrapper(fn)
        self.assertAllClose(self.shares(metric, mse, compiled), [[4, 2]] * 2)

    @parameterized.parameters(Subclass, CompiledSubclass)
    def test_subclass(self, cls):
        with self.strategy.scope():
            metric = cls()
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "The metric")
            self.assertAllClose(self.shares(metric, mse), [[4, 2]] * 2)

    def test_trace_that_training_shares_keeps_its_scale_and_warns(self):
        shared = tf.function(mse)
        with self.strategy.scope():
            metric = metrics.MeanMetricWrapper(shared, name="shared")
        with self.assertWarnsRegex(UserWarning, "'shared'.*tf.function"):
            shares = self.shares(metric, shared, compiled=False)
        self.assertAllClose(shares[:, 1], [2, 2])

    def test_update_state_of_another_class_is_scaled(self):
        class Agent:
            def update_state(self, y_true, y_pred):
                return mse(y_true, y_pred)

        with self.strategy.scope():
            metric = metrics.MeanMetricWrapper(mse)
        shares = self.shares(metric, Agent().update_state)
        self.assertAllClose(shares, [[4, 2]] * 2)


if __name__ == "__main__":
    absltest.main()
