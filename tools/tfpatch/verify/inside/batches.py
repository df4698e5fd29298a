"""Freezes the first batches of the data, with its short last one, and serves them again."""

import contextlib
import math
import pickle
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import tensorflow as tf
from tensorflow.python.data.experimental.ops import distribute

from tfpatch.verify.inside.state import FACTS, PLAN

# How far data of unknown length is read in search of a short batch.
_MOST_BATCHES, _MOST_VALUES = 2000, 2**28
_KEEP_ROWS = ("Map", "ParallelMap", "Prefetch", "Options", "Cache", "Shuffle", "Repeat")


def rows(batch: Any) -> int:
    first = next(leaf for leaf in tf.nest.flatten(batch) if leaf is not None)
    return int(first.shape[0]) if len(first.shape) else 1


def _remainder_of_dataset(data: Any) -> int | None:
    if all(
        getattr(spec, "shape", [0])[:1] != [None] for spec in tf.nest.flatten(data.element_spec)
    ):
        return 0
    while type(data).__name__.strip("_").removesuffix("Dataset") in _KEEP_ROWS:
        data = data._input_dataset
    if not hasattr(data, "_batch_size"):
        return None
    count = int(data._input_dataset.cardinality())
    return None if count == tf.data.UNKNOWN_CARDINALITY else max(count, 0) % int(data._batch_size)


def remainder(x: Any, batch_size: Any = None, validation_split: Any = 0, **_: Any) -> int | None:
    """The rows of the last batch of these arguments of `fit`, or 0. None unless it is plain."""
    if isinstance(x, tf.data.Dataset):
        return _remainder_of_dataset(x)
    if hasattr(x, "on_epoch_end"):  # A `PyDataset` or `Sequence`, which may be endless.
        with contextlib.suppress(TypeError, NotImplementedError):
            return rows(x[(getattr(x, "num_batches", None) or len(x)) - 1])
    elif hasattr(tf.nest.flatten(x)[0], "shape"):
        return math.floor(rows(x) * (1 - (validation_split or 0))) % (batch_size or 32)
    return None


@dataclass
class Frozen:
    count: int
    last_rows: int | None  # See `remainder`.
    size: int = -1  # Replicas split a short batch in another way if they know the full size.
    spec: Any = None
    batches: list[Any] = field(default_factory=list)
    short: Any = None
    read: int = 0
    values: int = 0

    def take(self, batch: Any) -> bool:
        """Returns whether more are wanted."""
        leaves = tf.nest.flatten(batch, expand_composites=True)
        self.read += 1
        self.values += sum(leaf.shape.num_elements() for leaf in leaves if leaf is not None)
        if self.batches and rows(batch) < rows(self.batches[0]):
            self.short = batch
        if len(self.batches) < self.count:
            self.batches.append(batch)
        if len(self.batches) < self.count:
            return True
        if self.short is not None or self.last_rows in (0, rows(batch)):
            return False
        parts = tf.nest.flatten(batch)
        if self.last_rows and all(isinstance(p, tf.Tensor) and len(p.shape) for p in parts):
            self.short = tf.nest.map_structure(lambda part: part[: self.last_rows], batch)
            return False
        if self.read >= _MOST_BATCHES or self.values >= _MOST_VALUES:
            FACTS["searched"] = self.read
            return False
        return True

    def save(self, name: str) -> None:
        if self.short is not None:  # It comes last, or replicas would fill it up from the next.
            full = [batch for batch in self.batches if rows(batch) >= rows(self.batches[0])]
            self.batches = [*full[: 0 if PLAN.only_short else max(self.count - 1, 1)], self.short]
            FACTS["short"] = True
        if any(rows(batch) != self.size for batch in self.batches[:-1]):
            self.size = -1
        with Path(PLAN.scratch, name).open("wb") as file:
            pickle.dump(self, file)

    @contextlib.contextmanager
    def served(self) -> Iterator[Any]:
        """A dataset of the batches, which a strategy splits as it would the script's own."""
        data = tf.data.Dataset.from_generator(
            lambda: iter(self.batches), output_signature=self.spec
        )
        size = tf.constant(self.size, tf.int64)
        with mock.patch.object(distribute, "compute_batch_size", lambda _: size):
            yield data.apply(tf.data.experimental.assert_cardinality(len(self.batches)))


def start(count: int, arguments: dict[str, Any]) -> Frozen:
    data = arguments.get("x")
    size = distribute.compute_batch_size(data) if isinstance(data, tf.data.Dataset) else -1
    return Frozen(count, remainder(**arguments), int(size))


def load(name: str) -> Frozen:
    with Path(PLAN.scratch, name).open("rb") as file:
        return pickle.load(file)
