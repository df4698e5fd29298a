"""Says, once for each model, where replicas cannot equal one device."""

from __future__ import annotations

import warnings
import weakref
from typing import Any

import tensorflow as tf

MISJUDGED = (
    "The replicas' numbers of loss terms were not in proportion to their rows, "
    "so this step's loss was weighed differently from one device's. With a "
    "step, `compute_loss` or evaluation metric of your own, Keras counts rows. "
    "Give the loss one value for each element and a mask or `ignore_class`, "
    'or use `reduction="mean_with_sample_weight"` with weights of 0 and 1.'
)
NESTED = (
    "`compute_loss` runs inside a `tf.function` or `tf.cond` of your own, "
    "where a replica cannot learn the others' counts. With a mask or weights, "
    "or an uneven batch on stock TensorFlow, the loss then differs from one "
    "device's. Remove the `tf.function` from `compute_loss` or from what "
    "calls it, or call it outside the branch; `fit` compiles the whole step."
)
NOT_GATHERED = (
    "A compiled loss returns a scalar, but Keras cannot give it the rows of "
    "all replicas: it reads a tensor that `call` has left somewhere, cannot be "
    "traced, takes only a replica's shapes or complex values, or runs in a "
    "`tf.function` or `tf.cond` of your own. The "
    "replicas' scalars are summed as they are, which is right only for a sum "
    "over a fixed number. Make that tensor an output of the model, or call "
    "`compute_loss` outside the function or branch."
)
JIT = (
    "With `jit_compile=True` on several replicas, each replica's loss is its "
    "own mean, and a step's logs are the mean of the replicas'. Uneven batches "
    "and masks then train differently from one device. Pass "
    "`jit_compile=False`, and put `tf.function(jit_compile=True)` on the "
    "model's `call` instead."
)
OVERWRITTEN = (
    "Each replica overwrites its own copy of variables such as the scales of "
    "float8 layers, so the copies drift apart and the first one is saved. "
    "Train such layers on one device, or without float8."
)

_given: Any = weakref.WeakKeyDictionary()


def warn(model: Any, message: str, condition: Any = True) -> None:
    """Warns if `condition` holds. A symbolic one is tested in each step."""
    given = _given.setdefault(model, set())

    # TensorFlow keeps this function for ever, so it must not hold the model.
    def once() -> None:
        if message not in given:
            given.add(message)
            warnings.warn(message, stacklevel=2)

    def when_run() -> None:
        with tf.device("CPU:0"):
            tf.numpy_function(once, [], [])

    if tf.is_symbolic_tensor(condition):
        tf.cond(condition, when_run, lambda: None)
    elif condition:
        once()
