"""Reads and sets the state that decides what an input yields in a pass."""

from __future__ import annotations

import copy
import itertools
import queue
import secrets
import types
import zlib
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

from keras.src.backend.tensorflow import datasets
from keras.src.backend.tensorflow.backups import members
from keras.src.backend.tensorflow.replicas import composite_inputs
from keras.src.backend.tensorflow.workers import group
from keras.src.trainers.data_adapters.array_data_adapter import ArrayDataAdapter
from keras.src.trainers.data_adapters.py_dataset_adapter import PyDataset


def _seed_arrays(batches: Any, adapter: Any) -> None:
    """Before 3.16, Keras would draw an order that cannot be stored."""
    if getattr(adapter, "shared_order", True) is None:
        from keras.src.backend.tensorflow.workers.inputs import SharedOrder

        order = SharedOrder(secrets.randbits(31))
        batches._order = adapter.shared_order = order
        del batches._distributed_dataset  # It holds a copy of the arrays.
        batches._distributed_dataset = composite_inputs.distribute(
            batches._distribute_strategy, adapter.get_tf_dataset()
        )


class Source:
    """An input `x`. Its state is that of its stages, Keras's, and its own."""

    def __init__(self, x: Any, batches: Any = None) -> None:
        whole = datasets.plain(x)
        is_dataset = isinstance(whole, tf.data.Dataset)
        adapter = self._adapter = batches and batches.data_adapter
        arrays = isinstance(adapter, ArrayDataAdapter)
        self.has_state = members.has_state(x)
        self.is_native = arrays or is_dataset
        self.is_unseeded = is_dataset and datasets.is_unseeded(whole)
        # A cache keeps the order of the first pass that is read.
        cached = is_dataset and datasets.has_cache(whole)
        self.can_skip_pass = self.is_native and (
            not cached or (self.is_unseeded and not datasets.moves_cache(whole))
        )
        self._x, self._batches = x, batches
        self._dataset: Any = whole if is_dataset else None
        self._graph: Any = None
        self._counters = datasets.counters(whole) if is_dataset else []
        if arrays and adapter._shuffle and context.global_seed() is None:
            _seed_arrays(batches, adapter)
        shuffler = getattr(batches, "_order", None)
        self._order = (shuffler, "_seed") if shuffler else (adapter, "_epoch")

    def get(self) -> dict[str, Any]:
        state = {"counters": [each.numpy() for each in self._counters]}
        if hasattr(*self._order):
            state["order"] = getattr(*self._order)
        if self.has_state:
            state["own"] = copy.deepcopy(self._x.get_backup_state())
        return state

    def set(self, state: dict[str, Any], *keys: str, rounds: int = 0) -> None:
        """Sets all or `keys`, with the shuffles that many `rounds` further."""
        state = {key: state[key] for key in keys or state if key in state}
        for counter, value in zip(self._counters, state.get("counters", ())):
            now = counter.numpy()
            if np.shape(value) != np.shape(now):
                continue
            if isinstance(counter, datasets.Draws):
                counter.assign(value + rounds * counter.EACH_ORDER)
            elif not rounds and (now.shape != (2,) or now[0] == value[0]):
                counter.assign(value)  # Unless it has another seed now.
        if "order" in state and hasattr(*self._order):
            setattr(*self._order, state["order"])
        if "own" in state and self.has_state:
            self._x.set_backup_state(copy.deepcopy(state["own"]))

    def examine(self, total: int, carried: bool) -> tuple[str, int]:
        """Says why a pass cannot get to its batch `total`, or how it does.

        Returns:
            A reason or `""`, and the number of elements that are repeated, or 0
            if the pass has to be read. An endless `PyDataset` counts as 1.
        """
        x, dataset = self._x, self._dataset
        if isinstance(x, types.GeneratorType) or self.is_unseeded:
            return "its order cannot be restored", 0
        if not carried or (self.is_native and dataset is None):
            return "", 0
        if isinstance(x, PyDataset):
            return "", int(x.num_batches is None)
        ops = {"GeneratorDataset"} if dataset is None else datasets.ops(dataset)
        if not ops & {"GeneratorDataset", "RepeatDataset"}:
            return "", 0
        one = datasets.repeated(dataset)[0]
        readable = one is not None and "GeneratorDataset" not in ops
        if readable and not self._has_own_files():
            whole = datasets.plain(self._adapter.get_tf_dataset())
            self._graph = datasets.graph_of(whole)
        if not self._graph:
            return "it would have to read all earlier epochs again", 0
        if (length := int(one.cardinality())) < 0:
            length = datasets.count(one, self._elements(total) + 1)
        return "", length

    def may_augment(self) -> bool:
        """Whether the same rows can come with other values."""
        if self._dataset is None:
            return not self.is_native
        return any(
            datasets.CHANCE.search(op) or "PyFunc" in op or "Generator" in op
            for op in datasets.ops(self._dataset)
        )

    def _has_own_files(self) -> bool:
        """Whether `tf.distribute` gives this worker a part of the files."""
        options = self._dataset.options().experimental_distribute
        return bool(
            group.of_strategy(self._batches._distribute_strategy)
            and options.auto_shard_policy.name != "OFF"
            and not hasattr(self._x, "_datasets")
            and not datasets.is_split_by_rows(self._x)
        )

    def _elements(self, steps: int) -> int:
        own = hasattr(self._x, "_datasets")  # It makes each replica's batch.
        parts = len(self._x._strategy.extended.worker_devices) if own else 1
        return steps * parts * datasets.repeated(self._dataset)[1]

    def rest(self, total: int, length: int) -> int:
        """Whether those batches end inside a round, or depend on own state."""
        if self._dataset is None:
            return self.has_state
        return self._elements(total) % length

    def without_first(self, count: int, length: int) -> tuple[Any, int]:
        """Returns what to iterate, if that is new, and the rounds left out."""
        if self._dataset is None:
            self._load_from(_Shifted(self._x, count))
            return None, 0
        rounds, rest = divmod(self._elements(count), length)
        graph, self._graph = self._graph, None
        graph.skip_in_repeat(rounds, rest)
        made = datasets.distributed_like(graph.build(), self._x)
        if isinstance(made, tf.data.Dataset):
            made = composite_inputs.distribute(
                self._batches._distribute_strategy, made
            )
        return made, rounds

    def _load_from(self, dataset: Any) -> None:
        self._adapter.py_dataset = dataset
        if enqueuer := self._adapter.enqueuer:
            enqueuer.py_dataset, enqueuer.indices = dataset, itertools.count()
            enqueuer.ready_queue = queue.Queue()

    def start_over(self, state: dict[str, Any]) -> None:
        self.set(state)
        if isinstance(self._x, PyDataset):
            self._load_from(self._x)


class _Shifted(PyDataset):
    """An endless `PyDataset` without its first batches."""

    num_batches = None

    def __init__(self, whole: Any, start: int) -> None:
        super().__init__()
        self._whole, self._start = whole, start
        self.on_epoch_begin = whole.on_epoch_begin
        self.on_epoch_end = whole.on_epoch_end

    def __getitem__(self, index: int) -> Any:
        return self._whole[self._start + index]


def fingerprint(model: Any, batch: Any) -> list[int]:
    """A checksum of each leaf, over all of this worker's replicas."""
    parts = model.distribute_strategy.experimental_local_results(batch)
    found = []
    for leaves in zip(*map(tf.nest.flatten, parts)):
        values = [
            getattr(x, "flat_values", getattr(x, "values", x)) for x in leaves
        ]
        if isinstance(leaves[0], tf.SparseTensor):  # Its values may all be 1.
            values += [x.indices[:, 1:] for x in leaves]
        if isinstance(values[0], tf.Tensor):
            flat = np.concatenate([np.ravel(each) for each in values])
            flat = flat.astype("S") if flat.dtype == object else flat
            # A constant is the same in a batch of any size.
            flat = flat[:1] if (flat == flat[:1]).all() else flat
            found.append(zlib.crc32(flat.tobytes()))
    return found


def is_same(found: list[int], saved: list[int], other: list[int]) -> bool:
    """Whether a batch has the rows of the `saved` one, augmented or not.

    A leaf shows that only if it tells `saved` from the `other` batch.
    """
    leaves = zip(found, saved, other)
    return found == saved or any(a == b != c for a, b, c in leaves)
