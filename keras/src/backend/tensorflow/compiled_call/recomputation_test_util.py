"""Compares training steps with and without recomputation."""

import contextlib
import sys
import unittest
from typing import Any
from typing import List

import numpy as np
import tensorflow as tf

from keras.src import backend
from keras.src import layers
from keras.src import models
from keras.src.backend import common
from keras.src.backend.common import global_state
from keras.src.backend.tensorflow.compiled_call import layers_test_util as util
from keras.src.utils.rng_utils import set_random_seed


def remat(f: Any) -> Any:
    if hasattr(common, "remat"):
        return common.remat.remat(f)
    # Before Keras 3.9 there is only what `tf.recompute_grad` is handed to.
    core = sys.modules[backend.compute_output_spec.__module__]
    return getattr(core, "recomputation", tf).recompute_grad(f)


def remat_scope(mode: Any = "full") -> Any:
    if not hasattr(common, "remat"):
        raise unittest.SkipTest("Keras has no `RematScope` before 3.9.")
    return common.remat.RematScope(mode)


def stateful() -> List[Any]:
    return [layers.Dense(3), layers.BatchNormalization(), layers.Dropout(0.5)]


def chain(*inner: Any) -> Any:
    return util.wrap(*inner, compiled=False)


def pooling() -> Any:
    return layers.GlobalAveragePooling1D()


class Twice(models.Model):
    """Calls `block` twice, so a backward pass has to go back past an update."""

    def __init__(self, block: Any, wrap: Any) -> None:
        super().__init__()
        self.block, self.wrapped = block, wrap(lambda x: block(x))
        self.supports_masking = True

    def call(self, x: Any, training: Any = None) -> Any:
        return self.wrapped(self.wrapped(x))


class TestCase(util.TestCase):
    def assert_same(self, actual: Any, expected: Any) -> None:
        for pair in zip(actual, expected):
            self.assertAllClose(*pair, atol=1e-5, rtol=1e-4)
        self.assertEqual(len(actual), len(expected))

    def assert_same_steps(self, wrap: Any, *args: Any, **kwargs: Any) -> None:
        expected = steps(lambda f: f, *args, **kwargs)
        with self.assert_no_warning():
            self.assert_same(steps(wrap, *args, **kwargs), expected)


def steps(
    wrap: Any,
    make_block: Any,
    mode: str,
    x: Any = util.X,
    around: Any = (layers.Identity, layers.Identity),
    strategy: Any = None,
    build: bool = True,
) -> List[Any]:
    """The outputs, gradients, losses and state of two steps."""
    set_random_seed(0)
    global_state.set_global_attribute("global_seed_generator", None)
    x = tf.constant(x, "float32")
    with strategy.scope() if strategy else contextlib.nullcontext():
        inner = around[0](), Twice(make_block(), wrap), around[1]()
        if build:
            # On stock TensorFlow a helper keeps its first mode.
            util.in_mode(inner[1].block, x, True)
        model = util.wrap(*inner, compiled=mode == "call")
        # Its own shape inference would build the block.
        model.built = inner[1].built = True

    def step(x: Any) -> Any:
        if strategy:
            context = tf.distribute.get_replica_context()
            x = x[context.replica_id_in_sync_group :: 2]
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = util.in_mode(model, x, True)
            loss = tf.reduce_sum(tf.sin(y + 1)) + sum(model.losses)
        gradients = tape.gradient(loss, [x, *model.trainable_weights])
        return [y, loss, *gradients, *model.losses]

    def run() -> Any:
        if strategy:
            return strategy.experimental_local_results(strategy.run(step, (x,)))
        return step(x)

    if mode in ("graph", "xla"):
        run = tf.function(run, jit_compile=mode == "xla")
    results = tf.nest.flatten([run(), run()])
    state = [v.value for v in model.variables + model.metrics_variables]
    state = tf.nest.flatten([getattr(v, "values", v) for v in state])
    # As a float, a seed would lose its last digits.
    state = [v % 1000 if v.dtype.is_integer else v for v in state]
    return [np.array(value) for value in results + state]
