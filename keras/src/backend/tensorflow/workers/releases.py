"""Checks that all workers run the same releases and patches."""

from __future__ import annotations

import functools
import importlib
import zlib
from typing import Any

import tensorflow as tf

from keras.src import version

# Keras's modules in which patches decide what collectives a worker runs.
_PATCHED = (
    "keras.src.backend.tensorflow.trainer",
    "keras.src.backend.tensorflow.optimizer",
    "keras.src.callbacks.backup_and_restore",
    "keras.src.layers.normalization.batch_normalization",
    "keras.src.losses.loss",
    "keras.src.optimizers.loss_scale_optimizer",
    "keras.src.trainers.trainer",
)


@functools.lru_cache(maxsize=None)
def _checksum(name: str) -> int:
    """Zero for a module that was installed without its source."""
    loader: Any = importlib.import_module(name).__loader__
    try:
        return zlib.crc32((loader.get_source(name) or "").encode())
    except (AttributeError, ImportError):
        return 0


def difference(workers: Any, at: str) -> str:
    """How the workers' code differs, if it does. All must be `at` one place."""
    own = [tf.__version__, version.__version__, *map(_checksum, _PATCHED)]
    if len(set(workers.exchange(zlib.crc32(repr(own).encode()), at))) == 1:
        return ""
    found = list(zip(*workers.exchange(own, at)))
    for name, releases in zip(("TensorFlow", "Keras"), found):
        if len(set(releases)) > 1:
            return (
                f"The workers run different releases of {name}. Install the "
                f"same one on all. Received: {workers.contrast(releases)}"
            )
    for name, sums in zip(_PATCHED, found[2:]):
        known = [index for index, each in enumerate(sums) if each]
        others = [index for index in known if sums[index] != sums[known[0]]]
        if others:
            return (
                "The workers run Keras with different patches. Start all in "
                f"the same way, from the same files. Received: `{name}` on "
                f"{workers.names(others)} differs from that on "
                f"{workers.names(known[:1])}"
            )
    return ""
