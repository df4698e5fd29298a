"""Weighs a replica's share of a loss by its part of an uneven batch."""

from __future__ import annotations

import importlib
from typing import Any

import tensorflow.compat.v2 as tf

try:
    _BATCHES: Any = importlib.import_module(
        "tensorflow.python.distribute.uneven_batches"
    )
except ImportError:
    _BATCHES = None


class Shares:
    """The shares of the losses of one batch on one replica."""

    def __init__(self) -> None:
        self._has_mean = False

    def of_mean(self, share: Any, mean: Any) -> Any:
        """Corrects `share`, which comes from a `Loss` that gave `mean`."""
        terms = getattr(mean, "_keras_terms", None)
        if not (_BATCHES and isinstance(terms, tf.Tensor) and terms.shape.rank):
            return share
        self._has_mean = True
        return _times(share, _BATCHES.factor(terms))

    def of_additional(self, share: Any) -> Any:
        """They are means too, unless all is scaled by hand."""
        return _times(share, _BATCHES.factor() if self._has_mean else None)


def _times(share: Any, factor: Any) -> Any:
    if factor is None:
        return share
    # The mean of an empty replica is NaN. A GPU lacks this op for bfloat16.
    dtype = tf.float32 if share.dtype == tf.bfloat16 else share.dtype
    product = tf.math.multiply_no_nan(
        tf.cast(share, dtype), tf.cast(factor, dtype)
    )
    return tf.cast(product, share.dtype)
