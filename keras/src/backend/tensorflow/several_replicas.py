"""Tells whether code runs under a strategy that has several replicas."""

from __future__ import annotations

from typing import Any

import tensorflow as tf


def in_scope() -> bool:
    """Whether the current strategy has more than one replica."""
    # Reading the public property can mark the function being traced as having
    # scaled something by it, and most layers do not.
    return tf.distribute.get_strategy().extended._num_replicas_in_sync > 1


def replica_context() -> Any:
    """Returns the context of this replica if there are others, or `None`."""
    return tf.distribute.get_replica_context() if in_scope() else None
