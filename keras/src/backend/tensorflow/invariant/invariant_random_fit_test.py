"""Tests that `fit` with random layers gives the results of one eager device.

Uneven batches, workers and remat need other patches as well.
"""

import functools
import itertools
import tempfile
import warnings
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import absltest

from keras.src import layers
from keras.src import models
from keras.src import ops
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.backend.tensorflow import trainer
from keras.src.backend.tensorflow.compiled_call import recomputation_test_util
from keras.src.backend.tensorflow.invariant import rows
from keras.src.random import random
from keras.src.random.seed_generator import SeedGenerator

X, Y = util.arrays(15)


def setUpModule():
    util.split_cpu()


def switch(on=True):
    """Does what the environment variable does at import."""
    return mock.patch.multiple(rows.switch, ENABLED=on, _warned=set())


def batches():
    """Of 7, 7 and 1 rows: uneven, and with empty replicas."""
    return tf.data.Dataset.from_tensor_slices((X, Y)).batch(7)


class Sampling(layers.Layer):
    """A VAE's sampling, which also draws in `evaluate` and `predict`."""

    def __init__(self):
        super().__init__()
        self.seed = SeedGenerator(5)

    def call(self, x):
        noise = random.normal(ops.shape(x), seed=self.seed)
        return x + ops.exp(0.5 * x) * noise


class CompiledSampling(Sampling):
    @tf.function(jit_compile=True, autograph=False)
    def call(self, x):
        return super().call(x)


class RecomputedDropout(layers.Dropout):
    def call(self, inputs, training=False):
        call = functools.partial(super().call, training=training)
        return recomputation_test_util.remat(call)(inputs)


class NoisyStep(models.Sequential):
    """Draws outside any layer, as a GAN or a diffusion model does."""

    def __init__(self):
        dense = layers.Dense(2, kernel_initializer="ones")
        super().__init__([layers.Input((4,)), dense])
        self.seed = SeedGenerator(5)

    def train_step(self, data):
        x, y = data
        noise = random.normal(ops.shape(x), seed=self.seed)
        return super().train_step((x + noise, y))


def noisy_model(strategy, dropout=layers.Dropout, sampling=Sampling, **options):
    with strategy.scope():
        model = util.dense_model(dropout(0.3, seed=1), sampling())
        model.compile("sgd", "mse", **{"jit_compile": False, **options})
    return model


def results(model):
    return {
        "fit": util.fit(model, batches())["weights"],
        "evaluate": model.evaluate(batches(), verbose=0),
        "predict": model.predict(batches(), verbose=0),
        # Every replica is given all of these rows.
        "whole": model.predict_on_batch(X[:5]),
    }


@functools.lru_cache(maxsize=None)
def alone():
    with switch():
        return results(noisy_model(util.one_device(), run_eagerly=True))


def train(strategy):
    with switch():
        return results(noisy_model(strategy))


def custom_loop(strategy):
    """This process's rows of each step."""
    with strategy.scope():
        layer = Sampling()
    step = tf.function(lambda x: strategy.run(layer, (x,)), autograph=False)
    with switch():
        data = strategy.experimental_distribute_dataset(batches())
        return [step(x).numpy() for x, _ in data]


def step_ops(on, strategy):
    """The types of the ops of a training step."""
    with switch(on):
        model = noisy_model(strategy)
        with strategy.scope():
            model._symbolic_build(data_batch=(X, Y))
        model.make_train_function()
        step = tf.function(
            lambda batch: model.train_function(iter([batch])), autograph=False
        )
        batch = next(iter(strategy.experimental_distribute_dataset(batches())))
        graph = step.get_concrete_function(batch).graph.as_graph_def()
    nodes = [graph.node, *[f.node_def for f in graph.library.function]]
    return sorted(node.op for node in itertools.chain(*nodes))


def collectives(types):
    return sum(name.startswith("Collective") for name in types)


@pytest.mark.slow
class InvariantFitTest(absltest.TestCase):
    def setUp(self):
        super().setUp()
        self.enter_context(switch())
        self.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("error", ".*KERAS_INVARIANT_RANDOM")

    def test_xla(self):
        model = noisy_model(util.one_device(), jit_compile=True)
        util.assert_same(util.fit(model, batches())["weights"], alone()["fit"])

    def test_three_replicas(self):
        util.assert_same(train(util.mirrored(3)), alone())

    def test_own_train_step_with_static_shapes(self):
        def case(strategy):
            with strategy.scope():
                model = NoisyStep()
                model.compile("sgd", "mse", jit_compile=False)
            return util.fit(model, X[:12], Y[:12], batch_size=6)["weights"]

        util.assert_like_one_device(case)

    def test_resumed_on_replicas_with_remat_xla_and_steps_per_execution(self):
        first = noisy_model(util.one_device(), run_eagerly=True)
        util.fit(first, batches().take(1))
        second = noisy_model(
            util.mirrored(2),
            RecomputedDropout,
            CompiledSampling,
            steps_per_execution=2,
        )
        # These include the states of the seed generators.
        for new, old in zip(second.variables, first.variables):
            new.assign(old.numpy())
        resumed = util.fit(second, batches().skip(1))
        util.assert_same(resumed["weights"], alone()["fit"])

    def test_workers(self):
        workers = util.Workers(
            {
                "train": train,
                "loop": custom_loop,
                "off": functools.partial(step_ops, False),
                "on": functools.partial(step_ops, True),
            }
        )
        for result in workers.results("train"):
            util.assert_same(result, alone())
        layer = Sampling()
        for (x, _), *parts in zip(batches(), *workers.results("loop")):
            util.assert_same(np.concatenate(parts), layer(x).numpy())
        for on, off in zip(workers.results("on"), workers.results("off")):
            self.assertEqual(collectives(on), collectives(off) + 1)

    def test_ops_of_a_step_in_one_process(self):
        on, off = (step_ops(on, util.mirrored(2)) for on in (True, False))
        self.assertEqual(collectives(on), collectives(off))
        self.assertIn("StatelessRandomUniformFullIntV2", set(on) - set(off))
        # Without the switch, the graph is the one without any of the hooks.
        with mock.patch.object(trainer._LOOPS, "kinds", []):
            self.enter_context(mock.patch.object(rows, "note_inputs"))
            self.assertEqual(step_ops(False, util.mirrored(2)), off)

    def test_checkpoints_and_exports(self):
        def saved(on, folder):
            with switch(on):
                model = noisy_model(util.mirrored(2), run_eagerly=True)
                model.predict_on_batch(X)
                path = tf.train.Checkpoint(model).write(f"{folder}/{on}")
            states = [(v.shape, v.dtype) for v in model.variables]
            return model, (tf.train.list_variables(path), states)

        with tempfile.TemporaryDirectory() as folder:
            model, contents = saved(True, folder)
            self.assertEqual(contents, saved(False, folder)[1])
            model.export(folder, verbose=False)
            with switch(False):
                loaded = tf.saved_model.load(folder)
                served = loaded.serve(X)
        util.assert_same(served, model(X))


if __name__ == "__main__":
    absltest.main()
