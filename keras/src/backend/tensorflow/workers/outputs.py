"""Gathers the outputs of all workers in the order of their batch."""

from __future__ import annotations

from typing import Any

import tensorflow as tf


def concat(strategy: Any, value: Any) -> Any:
    """The rows of every replica's `value`, as one device would give them.

    A gather ranks tasks by name, and a worker's GPUs by their links. So each
    replica sends its place along.
    """
    parts = strategy.experimental_local_results(value)
    each = len(strategy.extended.worker_devices)
    workers = strategy.num_replicas_in_sync // each

    def describe(context: Any) -> Any:
        worker, local = divmod(context.replica_id_in_sync_group, each)
        rows = tf.shape(parts[local % len(parts)], out_type=tf.int64)[0]
        # The workers take the parts of a batch in turn.
        return tf.stack([[local * workers + worker, rows]])

    table = strategy.experimental_distribute_values_from_function(describe)
    places, sizes = tf.unstack(strategy.gather(table, axis=0), 2, axis=1)
    order = tf.math.invert_permutation(places)
    ends = tf.cumsum(sizes)
    ranges = tf.ragged.range(
        tf.gather(ends - sizes, order), tf.gather(ends, order)
    )
    return tf.gather(strategy.gather(value, axis=0), ranges.flat_values)
