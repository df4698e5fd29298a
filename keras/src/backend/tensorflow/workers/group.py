"""The processes of a `MultiWorkerMirroredStrategy`, as seen from Python."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf


class WorkerGroup:
    """The workers that train one model.

    Every worker has to call the same methods in the same order.

    Attributes:
        index: This worker's place in the group. The chief's is 0.
        size: The number of workers.
    """

    def __init__(self, strategy: Any) -> None:
        self._strategy = strategy
        self._replicas_each = len(strategy.extended.worker_devices)
        self.index: int = strategy.extended._id_in_cluster
        self.size: int = strategy.num_replicas_in_sync // self._replicas_each

    def _sum(self, array: Any) -> Any:
        # Each of a worker's replicas takes part, and its first one counts.
        def value(context: Any) -> Any:
            first = context.replica_id_in_sync_group % self._replicas_each == 0
            return tf.constant(array if first else np.zeros_like(array))

        values = self._strategy.experimental_distribute_values_from_function(
            value
        )
        return self._strategy.reduce("SUM", values, axis=None).numpy()

    def gather(self, numbers: list[int]) -> list[list[int]]:
        """Returns every worker's `numbers`, in the order of the workers."""
        table = np.zeros((self.size, len(numbers)), "int64")
        table[self.index] = numbers
        return self._sum(table).tolist()

    def wait(self) -> None:
        """Returns once every worker has called it."""
        self.gather([0])

    def broadcast(self, data: bytes, size: int, source: int) -> bytes:
        """Returns the `data` of the worker `source`, which has `size` bytes."""
        own = data if self.index == source else b""
        words = np.frombuffer(own.ljust(size + -size % 8, b"\0"), "int64")
        return self._sum(words).tobytes()[:size]


def of(model: Any) -> WorkerGroup | None:
    """Returns the workers of `model`, or `None` if it has one process."""
    strategy = getattr(model, "distribute_strategy", None)
    if not isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy):
        return None
    group = WorkerGroup(strategy)
    return group if group.size > 1 else None
