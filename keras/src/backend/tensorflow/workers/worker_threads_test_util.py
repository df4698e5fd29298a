"""Threads that stand in for workers, so that a test can order their file I/O.

Between processes that order is a race. Nothing can be trained here.
"""

from __future__ import annotations

import functools
import threading
import types
import unittest
from concurrent import futures
from typing import Any
from typing import Callable
from typing import Sequence
from unittest import mock

import tensorflow as tf

from keras.src import layers
from keras.src import models
from keras.src.utils import file_utils


def worker_models(*extra_layers: Any, count: int = 2) -> list[Any]:
    """Small models, each of which takes itself to be on one of `count` workers.

    The first one has the `extra_layers`.
    """
    barrier = threading.Barrier(count, timeout=60)
    posted: list[Any] = [None] * count

    def reduce(index: int, op: str, value: Any, axis: None) -> Any:
        posted[index] = value
        barrier.wait()
        total = tf.add_n(posted)
        barrier.wait()
        return total

    def distribute(index: int, fn: Callable[[Any], Any]) -> Any:
        return fn(tf.distribute.experimental.ValueContext(index, count))

    result = []
    for index in range(count):
        strategy = mock.Mock(
            spec=tf.distribute.MultiWorkerMirroredStrategy,
            num_replicas_in_sync=count,
            extended=types.SimpleNamespace(
                worker_devices=["CPU:0"], _id_in_cluster=index
            ),
            reduce=functools.partial(reduce, index),
            experimental_distribute_values_from_function=functools.partial(
                distribute, index
            ),
        )
        extra = () if index else extra_layers
        model = models.Sequential([layers.Input((2,)), layers.Dense(1), *extra])
        model._distribute_strategy = strategy
        result.append(model)
    return result


def together(fn: Callable[[Any], Any], values: Sequence[Any]) -> list[Any]:
    """Calls `fn` on each of `values` at once, and returns the results."""
    with futures.ThreadPoolExecutor(len(values)) as pool:
        return list(pool.map(fn, values))


def need_urls() -> None:
    """Skips where `ram://`, the only URL at hand, cannot replace a file."""
    path = "ram://written_twice"
    for _ in range(2):
        with file_utils.File(path, "w") as f:
            f.write("a")
    with file_utils.File(path) as f:
        if f.read() != "a":
            raise unittest.SkipTest("This TensorFlow's `ram://` only appends.")
