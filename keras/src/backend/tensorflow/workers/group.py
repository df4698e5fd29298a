"""The processes of a `MultiWorkerMirroredStrategy`, as seen from Python."""

from __future__ import annotations

import json
import zlib
from typing import Any
from typing import Sequence

import numpy as np
import tensorflow as tf

OUT_OF_STEP = (
    "Every worker has to make the same calls in the same order. The usual "
    "reasons are `predict`, `evaluate`, a save, `ModelCheckpoint` or "
    "`BackupAndRestore` on some workers only; other `epochs`, "
    "`steps_per_epoch` or validation; and another release or set of patches."
)
_IN_CALLBACK = "in a callback such as `BackupAndRestore`"
# Each exchange starts with a message of one size, so that any two can meet.
_ROOM = 5


class WorkerGroup:
    """The workers that train one model.

    Every worker has to call the same methods in the same order. Where they do
    not, `exchange` raises on all of them, and says what each is `at`.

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
        # `reduce` starts a pool of threads, which one device does not need.
        ops = getattr(self._strategy.extended, "_cross_device_ops", None)
        launchers = getattr(ops, "_launchers", ())
        if len(launchers) == 1:
            return launchers[0].all_reduce(tf.constant(array)).numpy()

        # Each of a worker's replicas takes part, and its first one counts.
        def value(context: Any) -> Any:
            first = context.replica_id_in_sync_group % self._replicas_each == 0
            return tf.constant(array if first else np.zeros_like(array))

        values = self._strategy.experimental_distribute_values_from_function(
            value
        )
        return self._strategy.reduce("SUM", values, axis=None).numpy()

    def exchange(self, value: Any, at: str = _IN_CALLBACK) -> list[Any]:
        """Returns every worker's `value`, in the order of the workers.

        A value is `bytes`, or else travels as JSON. A short one takes a single
        collective.
        """
        raw = isinstance(value, bytes)
        data = value if raw else json.dumps(value).encode()
        words = np.frombuffer(data + b"\0" * (-len(data) % 8), "<i8")
        table = np.zeros((self.size, 3 + _ROOM), "<i8")
        own = [zlib.crc32(at.encode()), len(data), raw, *words[:_ROOM]]
        table[self.index, : len(own)] = own
        table = self._sum(table)
        places, sizes, raws = table[:, :3].T
        if len(set(places)) > 1:
            where = self.contrast(self.exchange(at, "out of step"), "{}: {}")
            raise RuntimeError(
                f"The workers are out of step ({where}). {OUT_OF_STEP}"
            )
        rows = table[:, 3:]
        if max(sizes) > 8 * _ROOM:
            ends = np.cumsum(-(-sizes // 8))
            joined = np.zeros(ends[-1], "<i8")
            joined[ends[self.index] - len(words) : ends[self.index]] = words
            rows = np.split(self._sum(joined), ends[:-1])
        found = (row.tobytes()[:size] for row, size in zip(rows, sizes))
        return [d if raw else json.loads(d) for d, raw in zip(found, raws)]

    def wait(self) -> None:
        """Returns once every worker has called it."""
        self.exchange(None)

    def names(self, indices: Sequence[int]) -> str:
        """Those workers as `TF_CONFIG` numbers them, for a message."""
        cluster = getattr(self._strategy.extended, "_cluster_spec", None)
        first = int(cluster is not None and "chief" in cluster.jobs)
        numbers = [str(index - first) for index in indices if index >= first]
        parts = ["the chief"] if len(numbers) < len(indices) else []
        if numbers:
            noun = "workers" if len(numbers) > 1 else "worker"
            parts.append(f"{noun} {', '.join(numbers)}")
        return " and ".join(parts)

    def contrast(self, values: Sequence[Any], form: str = "{1} on {0}") -> str:
        """Says which workers have which of their `values`."""
        holders: dict[str, list[int]] = {}
        for index, value in enumerate(values):
            holders.setdefault(str(value), []).append(index)
        return "; ".join(
            form.format(self.names(indices), value)
            for value, indices in holders.items()
        )


def of_strategy(strategy: Any) -> WorkerGroup | None:
    """Returns the workers of `strategy`, or `None` if it has one process."""
    if not isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy):
        return None
    group = WorkerGroup(strategy)
    return group if group.size > 1 else None


def of(model: Any) -> WorkerGroup | None:
    """Returns the workers of `model`, or `None` if it has one process."""
    return of_strategy(getattr(model, "distribute_strategy", None))
