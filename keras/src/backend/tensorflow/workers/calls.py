"""Says why, when the workers do not make the same calls."""

from __future__ import annotations

import contextlib
import functools
import re
from typing import Any
from typing import Callable

import tensorflow as tf
from tensorflow.python.eager import context

from keras.src.backend.tensorflow.workers import group
from keras.src.backend.tensorflow.workers import releases

# What TensorFlow says when one collective meets another.
_MISMATCH = re.compile(
    r"Collective instance \d+ expected type|Shape mismatch in the collective"
)


def in_step(method: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a method of a model that all workers have to call together."""
    name = method.__name__

    @functools.wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        workers = group.of(self)
        if not workers:
            return method(self, *args, **kwargs)
        started = False
        try:
            releases.compare(workers, f"starting `{name}`")
            started = True
            result = method(self, *args, **kwargs)
            if name == "fit":
                # A worker with more epochs must not wait for one that has left.
                workers.gather([], "ending `fit`")
            return result
        except tf.errors.OpError as error:
            mismatch = _MISMATCH.search(error.message)
            explained = group.OUT_OF_STEP in error.message
            if explained or (started and not mismatch):
                raise
            found = "The workers are out of step."
            if not mismatch:
                found = (
                    f"A worker has failed, or left without calling `{name}`."
                )
            message = f"{found} {group.OUT_OF_STEP} Cause: {error.message}"
            if mismatch:  # Only the later worker notices. The others wait.
                with contextlib.suppress(ValueError, tf.errors.OpError):
                    report = context.context().report_error_to_cluster
                    report(error.error_code, message)
            # The type stays, since programs catch it to restart.
            raise type(error)(error.node_def, error.op, message) from None

    return wrapper
