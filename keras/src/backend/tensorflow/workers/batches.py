"""Warns when workers that should make the same batches do not.

Each keeps its part of every batch, so rows are then dropped or repeated. A last
stage of the pipeline notes the size of each batch and a sum over its targets.
Inputs are left out: they may be augmented at random, and so may some targets.
"""

from __future__ import annotations

import functools
import warnings
import weakref
import zlib
from typing import Any

import numpy as np
import tensorflow as tf

from keras.src.backend.tensorflow.workers import group
from keras.src.backend.tensorflow.workers import pipelines
from keras.src.trainers.data_adapters import tf_dataset_adapter

_KEPT = 512  # Notes. The pipeline runs ahead of the steps.
_COMPARED = 64  # The latest batches that steps have taken.
_FIRST_LOOK = 8  # Executions, since an epoch can take hours.
_SUMMED = 1 << 14  # Values of a target.
_ROUNDING = 1e-3
_CURRENT = -1  # The key of the number of the running pass over the data.
_AT = "comparing batches"
_ADVICE = (
    "Every worker makes each whole batch and keeps a part of it, so some rows "
    "are now used twice and others never. The usual causes are a `shuffle` or "
    "generator without a seed, a batch that one worker has drawn beforehand, "
    "data that is divided by hand, and other batch sizes or numbers of rows. "
    "Give all workers the same data and batch size, and seed them alike, as "
    "with `shuffle(..., seed=0)`. To divide the data yourself, use "
    "`strategy.distribute_datasets_from_function`, or set the dataset's "
    "`auto_shard_policy` to `OFF`. If the rows are the same, and only Python "
    "code augments the targets at random, no harm is done."
)


class Watch:
    """Follows the batches of one epoch iterator."""

    def __init__(self, strategy: Any) -> None:
        self._workers = group.of_strategy(strategy)
        self._notes: Any = None
        self._unseeded = False
        self._iterator: Any = lambda: None
        self._pass = self._taken = self._executions = 0

    def tap(self, dataset: Any, adapter: Any) -> Any:
        """Returns `dataset`, noting its batches if they have to agree."""
        if not self._workers:
            return dataset
        own = isinstance(adapter, tf_dataset_adapter.TFDatasetAdapter)
        # Of a dataset that is distributed already, only the seeds can be seen.
        whole = getattr(dataset, "_original_dataset", dataset)
        if not isinstance(whole, tf.data.Dataset):
            return dataset
        if not pipelines.is_split_by_rows(whole):
            return dataset
        self._unseeded = own and pipelines.shuffles_unseeded(whole)
        if whole is not dataset:
            return dataset
        targets = _target_leaves(dataset.element_spec)
        if own and targets:
            random = pipelines.random_leaves(dataset)
            targets = [index for index in targets if not random[index]]
        with tf.device("CPU:0"):
            self._notes = tf.lookup.experimental.MutableHashTable(
                tf.int64,
                tf.float64,
                default_value=tf.fill([5], tf.constant(-1, tf.float64)),
                checkpoint=False,
                experimental_is_anonymous=True,
            )
            note = functools.partial(_note, self._notes, targets)
            return dataset.scan(
                (tf.constant(-1, tf.float64), tf.constant(0, tf.int64)),
                tf.autograph.experimental.do_not_convert(note),
            )

    def count(self, step: Any, batches: int) -> Any:
        """Returns `step`, which will take that many from its iterator."""
        if not self._workers:
            return step
        if self._iterator() is not step[-1]:
            self._iterator = weakref.ref(step[-1])
            self._pass, self._taken = self._pass + 1, 0
            if self._notes is not None:
                with tf.device("CPU:0"):
                    self._notes.insert(
                        np.int64(_CURRENT), np.full(5, float(self._pass))
                    )
        if self._executions == _FIRST_LOOK:
            self.compare()
        self._executions += 1
        self._taken += batches
        return step

    def _latest(self) -> Any:
        """Index, rows, sum and the sum's scale, of batches that were taken."""
        if self._notes is None:
            return np.zeros((0, 4))
        with tf.device("CPU:0"):
            notes = self._notes.lookup(np.arange(2 * _KEPT, dtype="int64"))
        notes = notes.numpy()
        notes = notes[(notes[:, 0] == self._pass) & (notes[:, 1] < self._taken)]
        return notes[np.argsort(notes[:, 1])][-_COMPARED:, 1:]

    def compare(self) -> None:
        """Warns on all workers, once, if their batches were not the same."""
        workers = self._workers
        if not workers:
            return
        latest = self._latest()
        own = [self._unseeded, zlib.crc32(latest.tobytes())]
        unseeded, checksums = zip(*workers.gather(own, _AT))
        if any(unseeded):
            those = workers.names([i for i, no in enumerate(unseeded) if no])
            found = f"The dataset's `shuffle` has no seed on {those}"
        elif len(set(checksums)) > 1:
            found = _difference(workers, workers.share(latest.tolist(), _AT))
        else:
            return
        if found:
            self._workers = None
            warnings.warn(
                f"The workers do not see the same batches. {found}. {_ADVICE}",
                stacklevel=2,
            )


def _target_leaves(spec: Any) -> list[int]:
    if not (isinstance(spec, tuple) and len(spec) in (2, 3)):
        return []
    first = len(tf.nest.flatten(spec[0]))
    return list(range(first, first + len(tf.nest.flatten(spec[1]))))


@functools.lru_cache(maxsize=None)
def _factors() -> Any:
    return np.random.RandomState(0).uniform(-1, 1, _SUMMED)


def _note(notes: Any, targets: list[int], state: Any, batch: Any) -> Any:
    number, index = state
    # A pass keeps its number, since one that was dropped may still prefetch.
    current = notes.lookup(tf.constant(_CURRENT, tf.int64))[0]
    number = tf.where(index == 0, current, number)
    leaves = tf.nest.flatten(batch)
    values = [
        tf.cast(_numbers(tf.reshape(part, [-1])[:_SUMMED]), tf.float64)
        for leaf in targets
        for part in tf.nest.flatten(leaves[leaf], expand_composites=True)
        if isinstance(part, tf.Tensor) and _has_numbers(part.dtype)
    ]
    total = scale = tf.constant(0, tf.float64)
    for flat in values:
        terms = flat * tf.constant(_factors())[: tf.size(flat)]
        total, scale = (
            total + tf.reduce_sum(terms),
            scale + tf.nn.l2_loss(terms),
        )
    note = [number, tf.cast(index, tf.float64), _rows(leaves), total, scale]
    notes.insert(
        tf.cast(number, tf.int64) % 2 * _KEPT + index % _KEPT, tf.stack(note)
    )
    return (number, index + 1), batch


def _has_numbers(dtype: Any) -> bool:
    return (
        dtype.is_floating
        or dtype.is_integer
        or dtype.is_complex
        or dtype in (tf.bool, tf.string)
    )


def _numbers(flat: Any) -> Any:
    if flat.dtype == tf.string:
        return tf.strings.to_hash_bucket_fast(flat, 1024)
    return tf.abs(flat) if flat.dtype.is_complex else flat


def _rows(leaves: list[Any]) -> Any:
    for leaf in leaves:
        if isinstance(leaf, tf.RaggedTensor):
            return tf.cast(leaf.nrows(), tf.float64)
        if isinstance(leaf, (tf.Tensor, tf.SparseTensor)):
            return tf.cast(tf.reduce_sum(tf.shape(leaf)[:1]), tf.float64)
    return tf.constant(0, tf.float64)


def _difference(workers: group.WorkerGroup, notes: list[Any]) -> str:
    """Describes a difference between the workers' notes, if one is certain."""
    if not all(notes):
        return ""
    tables = [{int(index): rest for index, *rest in each} for each in notes]
    for index in sorted(set(tables[0]).intersection(*tables)):
        rows, sums, scales = np.array([table[index] for table in tables]).T
        if len(set(rows)) > 1:
            sizes = workers.contrast([f"{size:.0f} rows" for size in rows])
            return f"Batch {index} has {sizes}"
        with np.errstate(all="ignore"):
            far = abs(sums - sums[0]) > _ROUNDING * np.sqrt(max(scales))
        if far.any():
            return (
                f"Batch {index} has other targets on "
                f"{workers.names(np.flatnonzero(far).tolist())} than on "
                f"{workers.names([0])}"
            )
    counts = [max(table) + 1 for table in tables]
    if len(set(counts)) > 1:
        return f"The number of batches so far is {workers.contrast(counts)}"
    return ""
