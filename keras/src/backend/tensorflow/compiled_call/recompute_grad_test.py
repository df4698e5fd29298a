"""Tests `tf.recompute_grad` around layers, with both packages patched."""

import functools
import importlib.util
from unittest import mock

import pytest
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized
from tensorflow.python.ops import custom_gradient

from keras.src import layers
from keras.src.backend.tensorflow.compiled_call import layers_test_util as util
from keras.src.backend.tensorflow.compiled_call import (
    recomputation_test_util as law,
)


def in_loop(f):
    def loop(x):
        body = lambda y: (f(y),)  # noqa: E731
        return tf.while_loop(lambda _: True, body, (x,), maximum_iterations=2)[
            0
        ]

    return loop


class RecomputeGradTest(law.TestCase):
    @parameterized.product(compiled=[False, True], mode=["eager", "graph"])
    def test_block_inherits_training(self, compiled, mode):
        def block():
            return util.wrap(*law.stateful(), compiled=compiled)

        self.assert_same_steps(tf.recompute_grad, block, mode)

    @parameterized.parameters("graph", "xla")
    @pytest.mark.slow
    def test_in_a_graph_loop(self, mode):
        def block():
            return law.chain(*law.stateful())

        expected = law.steps(in_loop, block, mode)
        actual = law.steps(lambda f: in_loop(tf.recompute_grad(f)), block, mode)
        self.assert_same(actual, expected)

    def test_handler_of_another_import(self):
        # `set_backend` leaves one behind. It cannot itself run beside tests.
        spec = importlib.util.find_spec(f"{util.__package__}.recomputation")
        handlers = list(custom_gradient.RECOMPUTE_HANDLERS)
        with mock.patch.object(custom_gradient, "RECOMPUTE_HANDLERS", handlers):
            spec.loader.exec_module(importlib.util.module_from_spec(spec))
            self.assert_same_steps(
                tf.recompute_grad, lambda: law.chain(*law.stateful()), "eager"
            )

    def test_scope_around_an_rnn_in_a_graph(self):
        def rnn(mode):
            with law.remat_scope(mode):
                return layers.LSTM(3, dropout=0.5, return_sequences=True)

        x = util.X.reshape(2, 2, 3)
        actual, expected = (
            law.steps(lambda f: f, functools.partial(rnn, mode), "graph", x=x)
            for mode in ("full", None)
        )
        self.assert_same(actual, expected)


if __name__ == "__main__":
    absltest.main()
