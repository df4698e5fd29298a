"""Wrappers that call layers from a `call` which may be a `tf.function`."""

import contextlib
import unittest
import warnings
from typing import Any
from typing import Callable
from typing import Iterator
from typing import List

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

from keras.src import backend
from keras.src import models
from keras.src import testing
from keras.src.backend.tensorflow import strategies_test_util

X = np.random.RandomState(0).randn(4, 3).astype("float32")


def wrap(*inner: Any, compiled: bool = True, **options: Any) -> Any:
    """A model that chains `inner`. Its `runs` counts runs of its Python."""
    decorate = tf.function(**options) if compiled else lambda fn: fn
    runs: List[None] = []

    class Wrapper(models.Model):
        def __init__(self) -> None:
            super().__init__()
            self.inner = list(inner)

        @property
        def runs(self) -> int:
            return len(runs)

        @decorate
        def call(self, x: Any) -> Any:
            runs.append(None)
            for layer in self.inner:
                x = layer(x)
            return x

    return Wrapper()


def wrap_helper(*inner: Any, before: Callable[[Any], Any] = tf.identity) -> Any:
    """A model whose plain `call` reaches `inner` through a `tf.function`."""

    @tf.function
    def helper(x: Any) -> Any:
        for layer in inner:
            x = layer(x)
        return x

    class Wrapper(models.Model):
        def __init__(self) -> None:
            super().__init__()
            self.inner, self.before = list(inner), before

        def call(self, x: Any) -> Any:
            return helper(self.before(x))

    return Wrapper()


def in_mode(layer: Any, x: Any, training: Any) -> Any:
    """`layer(x, training=training)`, also where Keras would drop the mode."""
    if hasattr(layer, "_call_context_args"):
        return layer(x, training=training)

    # Older releases pass it on only from a `call` that declares it.
    class Caller(models.Model):
        def call(self, x: Any, training: Any = None) -> Any:
            return layer(x)

    layer._clear_losses()
    return Caller()(x, training=training)


@unittest.skipUnless(backend.backend() == "tensorflow", "Uses `tf.function`.")
class TestCase(testing.TestCase, parameterized.TestCase):
    strategy: Any

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.strategy = strategies_test_util.mirrored(2)

    @contextlib.contextmanager
    def assert_no_warning(self) -> Iterator[None]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield
        mine = [str(w.message) for w in caught if w.category is UserWarning]
        self.assertEqual(mine, [])
