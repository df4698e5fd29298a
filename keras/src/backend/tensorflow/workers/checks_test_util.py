"""Helpers for cases that make real workers disagree."""

from __future__ import annotations

import functools
import warnings
from typing import Any
from typing import Callable

import tensorflow as tf

from keras.src import callbacks
from keras.src import layers
from keras.src import models
from keras.src.backend.tensorflow import distribute_test_util as util

X, Y = util.arrays(8)


@functools.lru_cache(maxsize=None)
def _model(strategy: Any) -> Any:
    with strategy.scope():
        dense = layers.Dense(2, name="last")
        model = models.Sequential([layers.Input((4,)), dense], name="net")
        model.compile("sgd", "mse")
        model.optimizer.build(model.trainable_weights)
    return model


def fresh_model(strategy: Any) -> Any:
    """The one model of this process, in its first state. Tracing is slow."""
    model = _model(strategy)
    model.set_weights([X[:4, :2], Y[0]])
    model.optimizer.learning_rate = 0.01
    model.optimizer.iterations.assign(0)
    return model


def data(steps: int) -> Any:
    """Batches, each of which has a row for either of two workers."""
    return tf.data.Dataset.from_tensor_slices((X, Y)).batch(2).take(steps)


def fit(
    model: Any, *used: Any, epochs: int = 1, steps: int = 4, **hooks: Any
) -> None:
    """Fits with the callbacks `used`, and with those of `LambdaCallback`."""
    used += (callbacks.LambdaCallback(**hooks),)
    model.fit(
        data(steps), epochs=epochs, shuffle=False, verbose=0, callbacks=used
    )


def error_of(fn: Callable[..., Any], *args: Any, **kwargs: Any) -> str:
    """The type and message of what `fn` raises, or an empty string."""
    try:
        fn(*args, **kwargs)
    except (RuntimeError, tf.errors.OpError) as error:
        kind = RuntimeError if isinstance(error, RuntimeError) else type(error)
        return f"{kind.__name__}: {error}"
    return ""


def warnings_of(fn: Callable[..., Any], *args: Any) -> str:
    """What `fn` warns of about the workers."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fn(*args)
    return " ".join(m for w in caught if "workers" in (m := str(w.message)))
