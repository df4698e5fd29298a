"""Warns when workers that should make the same batches do not.

Each keeps its part of every batch, so rows are then dropped or repeated. A last
stage of the pipeline notes the size of each batch and a sum over its targets.
Inputs are left out: they may be augmented at random. So may targets, and what
Python code does to them cannot be seen. Those count only if they are classes,
or if the workers turn out to have had the same ones in another order.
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
from keras.src.trainers.data_adapters import array_data_adapter
from keras.src.trainers.data_adapters import tf_dataset_adapter

_KEPT = 512  # Notes. The pipeline runs ahead of the steps.
_COMPARED = 64  # The latest batches that steps have taken.
_FIRST_LOOK = 8  # Executions, since an epoch can take hours.
_SUMMED = 1 << 14  # Values of a target.
_ROUNDING = 1e-3
_WIDTH = 7  # Of a note: the number of its pass, and what `_latest` returns.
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
    "`auto_shard_policy` to `OFF`."
)


class Watch:
    """Follows the batches of one epoch iterator."""

    def __init__(self, strategy: Any) -> None:
        self._workers = group.of_strategy(strategy)
        self._notes: Any = None
        self._sizes = 0, 1  # Of arrays that need no notes: all rows, a batch's.
        self._unseeded = False
        self._iterator: Any = lambda: None
        self._pass = self._taken = self._executions = 0

    def tap(self, dataset: Any, adapter: Any) -> Any:
        """Returns `dataset`, noting its batches if they have to agree."""
        if not self._workers:
            return dataset
        targets = _target_leaves(dataset.element_spec)
        arrays = isinstance(adapter, array_data_adapter.ArrayDataAdapter)
        if arrays and not targets:  # To trace a stage would slow `predict`.
            self._sizes = adapter._num_samples, adapter._batch_size
            return dataset
        own = isinstance(adapter, tf_dataset_adapter.TFDatasetAdapter)
        # Of a dataset that is distributed already, only the seeds can be seen.
        whole = getattr(dataset, "_original_dataset", dataset)
        if not isinstance(whole, tf.data.Dataset):
            return dataset
        if not pipelines.is_split_by_rows(whole):
            return dataset
        self._unseeded = own and pipelines.shuffles_unseeded(whole)
        # With a warm start, a pass begins before `count` has numbered it.
        early = getattr(whole.options(), "experimental_warm_start", None)
        if whole is not dataset or early:
            return dataset
        if own and targets:
            random = pipelines.random_leaves(dataset)
            targets = [index for index in targets if not random[index]]
        with tf.device("CPU:0"):
            self._notes = tf.lookup.experimental.MutableHashTable(
                tf.int64,
                tf.float64,
                default_value=np.full(_WIDTH, -1.0),
                checkpoint=False,
                experimental_is_anonymous=True,
            )
            python = pipelines.made_in_python(dataset)
            note = functools.partial(_note, self._notes, targets, python)
            return dataset.scan(
                (np.float64(-1), np.int64(0), np.int64(0)),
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
                        np.int64(_CURRENT), np.full(_WIDTH, float(self._pass))
                    )
        if self._executions == _FIRST_LOOK:
            self.compare()
        self._executions += 1
        self._taken += batches
        return step

    def _latest(self) -> Any:
        """For each batch that was taken, its index and what `_note` found."""
        if self._notes is None:
            rows, size = self._sizes
            starts = range(0, rows, size)[: self._taken][-_COMPARED:]
            return np.array(
                [(i // size, min(size, rows - i), 0, 0, 1, 0) for i in starts]
            )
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


def _note(
    notes: Any, targets: list[int], python: bool, state: Any, batch: Any
) -> Any:
    """Notes the rows, a sum, its scale, whether it must agree, and the bag.

    The bag is a hash of all targets so far that does not depend on their order.
    """
    number, index, bag = state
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
    fixed = tf.constant(True)
    for leaf in [leaves[i] for i in targets if python]:
        dense = isinstance(leaf, tf.Tensor) and _has_numbers(leaf.dtype)
        rank = leaf.shape.rank if dense else None
        fixed &= _are_classes(leaf) if rank in (1, 2) else False
        if rank:
            hashes = tf.bitcast(tf.fingerprint(leaf)[:, :4], tf.int32)
            bag += tf.reduce_sum(tf.cast(hashes, tf.int64))
    note = [number, index, _rows(leaves), total, scale, fixed, bag]
    notes.insert(
        tf.cast(number, tf.int64) % 2 * _KEPT + index % _KEPT,
        tf.stack([tf.cast(each, tf.float64) for each in note]),
    )
    return (number, index + 1, bag), batch


def _are_classes(leaf: Any) -> Any:
    """Whether each summed row is one whole number, or one-hot."""
    table = leaf if leaf.shape.rank == 2 else leaf[:, None]
    summed = table[: 1 + _SUMMED // tf.maximum(tf.shape(table)[1], 1)]
    values = tf.cast(_numbers(summed), tf.float64)
    single = tf.reduce_all(tf.math.count_nonzero(values, axis=1) <= 1)
    return single & tf.reduce_all(values == tf.round(values))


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
            return leaf.nrows()
        if isinstance(leaf, (tf.Tensor, tf.SparseTensor)):
            return tf.reduce_sum(tf.shape(leaf)[:1])
    return 0


def _difference(workers: group.WorkerGroup, notes: list[Any]) -> str:
    """Describes a difference between the workers' notes, if one is certain."""
    if not all(notes):
        return ""
    tables = [{int(index): rest for index, *rest in each} for each in notes]
    common = sorted(set(tables[0]).intersection(*tables))
    for index in common:
        rows, sums, scales, fixed, _ = np.array([t[index] for t in tables]).T
        if len(set(rows)) > 1:
            sizes = workers.contrast([f"{size:.0f} rows" for size in rows])
            return f"Batch {index} has {sizes}"
        with np.errstate(all="ignore"):
            far = abs(sums - sums[0]) > _ROUNDING * np.sqrt(max(scales))
        bags = {table[common[-1]][-1] for table in tables}
        reordered = len(bags) == 1 and bags != {0}
        if far.any() and (fixed.all() or reordered):
            return (
                f"Batch {index} has other targets on "
                f"{workers.names(np.flatnonzero(far).tolist())} than on "
                f"{workers.names([0])}"
            )
    counts = [max(table) + 1 for table in tables]
    if len(set(counts)) > 1:
        return f"The number of batches so far is {workers.contrast(counts)}"
    return ""
