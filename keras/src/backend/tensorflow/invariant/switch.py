"""Whether draws are to be invariant, and warnings of those that are not."""

from __future__ import annotations

import os
import warnings

import tensorflow as tf

from keras.src.backend.common import global_state
from keras.src.backend.common.symbolic_scope import in_symbolic_scope


def _read_switch() -> bool:
    value = os.environ.get("KERAS_INVARIANT_RANDOM", "")
    if value not in ("", "0", "1"):
        raise ValueError(
            "The environment variable `KERAS_INVARIANT_RANDOM` must be 0 or 1. "
            f"Received: KERAS_INVARIANT_RANDOM={value}"
        )
    return value == "1"


ENABLED = _read_switch()

# `AugMix` and `RandAugment` equalize with the histogram of a whole batch.
_MIXING_LAYERS = ("AugMix", "CutMix", "MixUp", "Mosaic", "RandAugment")
_warned: set[str] = set()


def in_xla() -> bool:
    return tf.__internal__.get_enclosing_xla_context() is not None


def warn(message: str) -> None:
    if message not in _warned and not in_symbolic_scope():
        _warned.add(message)
        warnings.warn(
            f"Despite `KERAS_INVARIANT_RANDOM=1`, {message}", stacklevel=3
        )


def keras_layers() -> list[str]:
    """The Keras classes of the layer that is being called."""
    scopes = global_state.get_global_attribute("name_scope_stack")
    classes = type(scopes[-1].caller).__mro__ if scopes else ()
    return [c.__name__ for c in classes if c.__module__.startswith("keras.")]


def warn_of_mixing() -> bool:
    """Warns, on a replica, if the layer that draws is one that mixes rows."""
    names = [name for name in keras_layers() if name in _MIXING_LAYERS]
    for name in names:
        warn(
            f"`{name}` mixes only the rows of one replica, so its results "
            "differ from one device's. Apply it in the `tf.data` pipeline."
        )
    return bool(names)
