"""Warns when workers that should make the same batches do not.

A last stage of the pipeline notes the size of each batch, and sums over its
inputs and its targets. Either may be augmented, so only both make a difference.
In a pipeline with chance, the workers must also take different shards, or the
targets must be classes from a generator, or the same rows must turn out to come
in another order.
"""

from __future__ import annotations

import contextlib
import functools
import warnings
import weakref
import zlib
from typing import Any
from typing import Iterator

import numpy as np
import tensorflow as tf

from keras.src.backend.tensorflow import datasets
from keras.src.backend.tensorflow.loop.part import Part
from keras.src.backend.tensorflow.workers import chance
from keras.src.trainers.data_adapters import array_data_adapter

_KEPT = 512  # Notes. The pipeline runs ahead of the steps.
_COMPARED = 64  # The latest batches that steps have taken.
_FIRST_LOOK = 8  # Executions, since an epoch can take hours.
_SUMMED = 1 << 14  # Values of a tensor.
_ROUNDING = 1e-3
_WIDTH = 10  # Of a note: the number of its pass, and what `_latest` returns.
_CURRENT = -1  # The key of the number of the running pass over the data.
_ADVICE = (
    "Every worker makes each whole batch and keeps a part of it, so some rows "
    "are now used twice and others never. Give all workers the same data, "
    "batch size and seeds. To divide the data yourself, use "
    "`strategy.distribute_datasets_from_function`, or set "
    "the dataset's `auto_shard_policy` to `OFF`."
)


class SameBatches(Part):
    """Compares after the first steps, and after each epoch."""

    def __init__(self, loop: Any) -> None:
        super().__init__(loop)
        # `fit` prepares the iterator of its validation.
        outer = loop.fit.part(SameBatches) if loop.fit else None
        self._watches: dict[Any, _Watch] = outer._watches if outer else {}

    @contextlib.contextmanager
    def around_call(self) -> Iterator[None]:
        yield
        if self.loop.name != "fit":
            self.end_epoch()

    def prepare(self, batches: Any, dataset: Any) -> Any:
        watch = self._watches[batches] = _Watch(self.loop.workers)
        return watch.tap(dataset, batches.data_adapter)

    def begin_step(self, iterator: Any) -> bool:
        batches = self.loop.batches
        if batches in self._watches:
            self._watches[batches].count(iterator, batches.steps_per_execution)
        return False

    def end_epoch(self) -> None:
        if self.loop.batches in self._watches:
            self._watches[self.loop.batches].compare()


class _Watch:
    """Follows the batches of one epoch iterator."""

    def __init__(self, workers: Any) -> None:
        self._workers = workers
        self._notes: Any = None
        self._sizes = 0, 1  # Of arrays that need no notes: all rows, a batch's.
        self._iterator: Any = lambda: None
        self._pass = self._taken = self._executions = 0

    def tap(self, dataset: Any, adapter: Any) -> Any:
        """Returns `dataset`, noting its batches if they have to agree."""
        arrays = isinstance(adapter, array_data_adapter.ArrayDataAdapter)
        # To trace a stage would slow `predict`.
        if arrays and not _has_targets(dataset.element_spec):
            self._sizes = adapter._num_samples, adapter._batch_size
            return dataset
        if (
            not isinstance(dataset, tf.data.Dataset)
            # Then a pass begins before `count` has numbered it.
            or dataset.options().experimental_warm_start
            or not _can_be_scanned(dataset)
            or not datasets.is_split_by_rows(dataset)
        ):
            return dataset
        ops = set() if arrays else datasets.ops(dataset)
        drawn = any(map(datasets.CHANCE.search, ops))
        exact = arrays or not chance.is_in(dataset)
        kept = not exact and _has_targets(dataset.element_spec)
        kept = kept and not chance.reaches_targets(dataset)
        by_class = "GeneratorDataset" in ops and not drawn
        with tf.device("CPU:0"):
            self._notes = tf.lookup.experimental.MutableHashTable(
                tf.int64,
                tf.float64,
                default_value=np.full(_WIDTH, -1.0),
                checkpoint=False,
                experimental_is_anonymous=True,
            )
            note = functools.partial(
                _note, self._notes, _shard(dataset), exact, by_class, kept
            )
            return dataset.scan(
                (np.float64(-1), np.int64(0), np.int64(0)),
                tf.autograph.experimental.do_not_convert(note),
            )

    def count(self, iterator: Any, batches: int) -> None:
        """Notes that a step is about to take that many from `iterator`."""
        if self._iterator() is not iterator:
            self._iterator = weakref.ref(iterator)
            self._pass, self._taken = self._pass + 1, 0
            if self._notes is not None:
                number = np.full(_WIDTH, float(self._pass))
                with tf.device("CPU:0"):
                    self._notes.insert(np.int64(_CURRENT), number)
        if self._executions == _FIRST_LOOK:
            self.compare()
        self._executions += 1
        self._taken += batches

    def _latest(self) -> list[Any]:
        """For each batch that was taken, its index and what `_note` found."""
        if self._notes is None:
            rows, size = self._sizes
            starts = range(0, rows, size)[: self._taken][-_COMPARED:]
            return [[i // size, min(size, rows - i), *[0] * 7] for i in starts]
        with tf.device("CPU:0"):
            notes = self._notes.lookup(np.arange(2 * _KEPT, dtype="int64"))
        notes = notes.numpy()
        notes = notes[(notes[:, 0] == self._pass) & (notes[:, 1] < self._taken)]
        return notes[np.argsort(notes[:, 1])][-_COMPARED:, 1:].tolist()

    def compare(self) -> None:
        """Warns on all workers, once, if their batches were not the same."""
        if not self._workers:
            return
        notes = self._workers.exchange(self._latest(), "comparing batches")
        if found := all(notes) and _difference(self._workers, notes):
            self._workers = None
            warnings.warn(
                f"The workers do not see the same batches. {found}. {_ADVICE}",
                stacklevel=2,
            )


def _has_targets(batch: Any) -> bool:
    return isinstance(batch, tuple) and len(batch) in (2, 3)


def _can_be_scanned(dataset: Any) -> bool:
    """`scan` asks this of each component, and an `ExtensionType` refuses."""
    try:
        tf.compat.v1.data.get_output_types(dataset)
    except NotImplementedError:
        return False
    return True


def _shard(dataset: Any) -> int:
    """A number that is the same on workers that take the same shards."""
    taken = [
        (int(stage._num_shards), int(stage._index))
        for stage in datasets.stages(dataset)
        if datasets.kind(stage) == "Shard"
    ]
    return zlib.crc32(str(taken).encode())


def _note(
    notes: Any,
    shard: int,
    exact: bool,
    by_class: bool,
    kept: bool,
    state: Any,
    batch: Any,
) -> Any:
    """Notes the rows, two `_sums`, whether those must agree, shard and bag.

    The bag is the `_hash` of all rows so far. Targets stand for their rows only
    if chance has `kept` them, since drawn classes can come up equally often.
    """
    number, index, bag = state
    # A pass keeps its number, since one that was dropped may still prefetch.
    current = notes.lookup(tf.constant(_CURRENT, tf.int64))[0]
    number = tf.where(index == 0, current, number)
    x, y = batch[:2] if _has_targets(batch) else ((), ())
    classes = tf.constant(by_class)
    for leaf in [] if exact else tf.nest.flatten(y):
        rank = leaf.shape.rank if _has_numbers(leaf) else None
        classes &= _are_classes(leaf) if rank in (1, 2) else False
    leaves = [] if exact else tf.nest.flatten(y if kept else (x, y))
    dense = [leaf for leaf in leaves if _has_numbers(leaf) and leaf.shape.rank]
    if dense and (kept or len(dense) == len(leaves)):
        bag += _hash(dense)
    found = [_rows(batch), *_sums(x), *_sums(y), classes | exact]
    found += [np.float64(shard), bag]
    notes.insert(
        tf.cast(number, tf.int64) % 2 * _KEPT + index % _KEPT,
        tf.stack([tf.cast(n, tf.float64) for n in (number, index, *found)]),
    )
    return (number, index + 1, bag), batch


def _hash(leaves: list[Any]) -> Any:
    """A hash of the rows across all `leaves`, whatever their order."""
    columns = [tf.fingerprint(leaf) for leaf in leaves]
    sizes = [tf.shape(column)[0] for column in columns]
    longest = tf.reduce_max(sizes)
    padded = [
        tf.pad(column, [[0, longest - size], [0, 0]])
        for column, size in zip(columns, sizes)
    ]
    hashes = tf.bitcast(tf.fingerprint(tf.concat(padded, 1))[:, :4], tf.int32)
    return tf.reduce_sum(tf.cast(hashes, tf.int64))


def _sums(structure: Any) -> tuple[Any, Any]:
    """A sum that depends on the order of the values, and its squared scale."""
    factors = tf.constant(np.random.RandomState(0).uniform(-1, 1, _SUMMED))
    total = scale = tf.constant(0, tf.float64)
    parts = tf.nest.flatten(structure, expand_composites=True)
    for part in filter(_has_numbers, parts):
        flat = _numbers(tf.reshape(part, [-1])[:_SUMMED])
        terms = flat * factors[: tf.size(flat)]
        total += tf.reduce_sum(terms)
        scale += tf.nn.l2_loss(terms)
    return total, scale


def _are_classes(leaf: Any) -> Any:
    """Whether each summed row is one whole number, or one-hot."""
    table = leaf if leaf.shape.rank == 2 else leaf[:, None]
    values = _numbers(table[: 1 + _SUMMED // tf.maximum(tf.shape(table)[1], 1)])
    single = tf.reduce_all(tf.math.count_nonzero(values, axis=1) <= 1)
    return single & tf.reduce_all(values == tf.round(values))


def _has_numbers(leaf: Any) -> bool:
    return isinstance(leaf, tf.Tensor) and not (
        leaf.dtype in (tf.variant, tf.resource) or leaf.dtype.is_quantized
    )


def _numbers(values: Any) -> Any:
    if values.dtype == tf.string:
        values = tf.strings.to_hash_bucket_fast(values, 1024)
    return tf.cast(
        tf.abs(values) if values.dtype.is_complex else values, "double"
    )


def _rows(batch: Any) -> Any:
    for leaf in tf.nest.flatten(batch):
        if isinstance(leaf, tf.RaggedTensor):
            return leaf.nrows()
        if isinstance(leaf, (tf.Tensor, tf.SparseTensor)):
            return tf.reduce_sum(tf.shape(leaf)[:1])
    return 0


def _difference(workers: Any, notes: list[Any]) -> str:
    """Describes a difference between the workers' notes, if one is certain."""
    tables = [{int(index): rest for index, *rest in each} for each in notes]
    common = sorted(set(tables[0]).intersection(*tables))
    for index in common:
        rows, *sums, fixed, shards, _ = np.array([t[index] for t in tables]).T
        if len(set(rows)) > 1:
            sizes = workers.contrast([f"{size:.0f} rows" for size in rows])
            return f"Batch {index} has {sizes}"
        totals, scales = np.array(sums[::2]), np.max(sums[1::2], 1)[:, None]
        with np.errstate(all="ignore"):
            far = abs(totals - totals[:, :1]) > _ROUNDING * np.sqrt(scales)
        others = np.flatnonzero(far.all(0)).tolist()
        bags = {table[common[-1]][-1] for table in tables}
        reordered = len(bags) == 1 and bags != {0}
        if others and (fixed.all() or len(set(shards)) > 1 or reordered):
            those, chief = workers.names(others), workers.names([0])
            return f"Batch {index} has other rows on {those} than on {chief}"
    counts = [max(table) + 1 for table in tables]
    if len(set(counts)) > 1:
        return f"The number of batches so far is {workers.contrast(counts)}"
    return ""
