"""Says why, when the workers do not make the same calls."""

from __future__ import annotations

import contextlib
import re
import warnings
from typing import Iterator

import tensorflow as tf
from tensorflow.python.eager import context

from keras.src.backend.tensorflow.loop.part import Part
from keras.src.backend.tensorflow.workers import group
from keras.src.backend.tensorflow.workers import releases

# What TensorFlow says when one collective meets another.
_MISMATCH = re.compile(
    r"Collective instance \d+ expected type|Shape mismatch in the collective"
)


class InStep(Part):
    """Checks that all workers start the same call, in the same code."""

    @contextlib.contextmanager
    def around_call(self) -> Iterator[None]:
        workers, name = self.loop.workers, self.loop.name
        started = False
        try:
            other_code = releases.difference(workers, f"starting `{name}`")
            if other_code and name != "predict":
                raise RuntimeError(other_code)
            if other_code:  # That works without the patches, and can with them.
                warnings.warn(other_code, stacklevel=2)
            started = True
            yield
            if name == "fit":
                # A worker with more epochs must not wait for one that has left.
                workers.exchange(None, "ending `fit`")
        except tf.errors.OpError as error:
            mismatch = _MISMATCH.search(error.message)
            explained = group.OUT_OF_STEP in error.message
            if explained or (started and not mismatch):
                raise
            found = f"A worker has failed, or left without calling `{name}`."
            found = "The workers are out of step." if mismatch else found
            message = f"{found} {group.OUT_OF_STEP} Cause: {error.message}"
            if mismatch:  # Only the later worker notices. The others wait.
                with contextlib.suppress(ValueError, tf.errors.OpError):
                    report = context.context().report_error_to_cluster
                    report(error.error_code, message)
            # The type stays, since programs catch it to restart.
            raise type(error)(error.node_def, error.op, message) from None
