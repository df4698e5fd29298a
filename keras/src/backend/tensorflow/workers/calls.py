"""Says why, when the workers do not make the same calls."""

from __future__ import annotations

import functools
import re
from typing import Any
from typing import Callable

import tensorflow as tf

from keras.src.backend.tensorflow.workers import group
from keras.src.backend.tensorflow.workers import releases

# What TensorFlow says when one collective meets another.
_MISMATCH = re.compile(
    r"Collective instance \d+ expected type|Shape mismatch in the collective"
)
_HINT = f"The workers are out of step. {group.OUT_OF_STEP} TensorFlow says: "


def in_step(method: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a method of a model that all workers have to call together."""

    @functools.wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        workers = group.of(self)
        if not workers:
            return method(self, *args, **kwargs)
        try:
            releases.compare(workers, f"starting `{method.__name__}`")
            result = method(self, *args, **kwargs)
            if method.__name__ == "fit":
                # A worker with more epochs must not wait for one that has left.
                workers.gather([], "ending `fit`")
            return result
        except tf.errors.OpError as error:
            if _HINT in error.message or not _MISMATCH.search(error.message):
                raise
            # The type stays, since programs catch it to restart.
            message = _HINT + error.message
            raise type(error)(error.node_def, error.op, message) from None

    return wrapper
