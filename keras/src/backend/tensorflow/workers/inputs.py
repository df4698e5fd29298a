"""What workers have to agree on about their input."""

from __future__ import annotations

import random
from typing import Any

import numpy as np
import tensorflow as tf

from keras.src.backend.tensorflow.replicas.context import on_workers
from keras.src.backend.tensorflow.workers.group import WorkerGroup
from keras.src.trainers.data_adapters import array_data_adapter
from keras.src.trainers.data_adapters import py_dataset_adapter


def epoch_length(strategy: Any, num_batches: int | None) -> int | None:
    """The longest of the workers' epochs, or None if one is unknown.

    A worker that has run out takes part with empty batches.
    """
    if not on_workers(strategy):
        return num_batches
    lengths = _gather(strategy, -1 if num_batches is None else num_batches)
    return None if -1 in lengths else max(lengths)


def sharded_by_rows(strategy: Any, x: Any) -> Any:
    """Keeps the workers from dividing a dataset's files, which reorders it."""
    if not (on_workers(strategy) and isinstance(x, tf.data.Dataset)):
        return x
    policies = tf.data.experimental.AutoShardPolicy
    if x.options().experimental_distribute.auto_shard_policy != policies.AUTO:
        return x
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = policies.DATA
    return x.with_options(options)


class SharedOrder:
    """Shuffles alike on all workers, until `advance` changes the order.

    Iterators prefetch, and some are dropped unused, so the number of calls
    differs between workers and must not matter.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def advance(self) -> None:
        self._seed += 1

    def shuffle(self, indices: list[int]) -> None:
        random.Random(self._seed).shuffle(indices)

    def tf_shuffle(self, indices: Any) -> Any:
        seed = tf.numpy_function(
            lambda: np.array([self._seed, 0], "int64"), [], tf.int64
        )
        seed = tf.ensure_shape(seed, [2])
        return tf.random.experimental.stateless_shuffle(indices, seed)


def share_order(strategy: Any, adapter: Any) -> SharedOrder | None:
    """Gives `adapter` a `SharedOrder` if each worker would draw its own."""
    if not on_workers(strategy):
        return None
    if isinstance(adapter, array_data_adapter.ArrayDataAdapter):
        if not adapter._shuffle:
            return None
        seed, _ = tf.compat.v1.get_seed(0)
        unseeded = tf.compat.v1.get_seed(None)[0] is None
        seeds = _gather(strategy, -1 if unseeded else seed)
        if -1 not in seeds and len(set(seeds)) == 1:
            return None  # They agree already, and with one device too.
    elif not (
        isinstance(adapter, py_dataset_adapter.PyDatasetAdapter)
        and adapter.shuffle
    ):
        return None
    order = SharedOrder(_gather(strategy, random.getrandbits(31))[0])
    adapter.shared_order = order
    if getattr(adapter, "enqueuer", None):
        adapter.enqueuer.shared_order = order
    return order


def _gather(strategy: Any, number: int) -> list[int]:
    return WorkerGroup(strategy).exchange(int(number), "preparing the input")
