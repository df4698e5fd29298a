"""What can be told of a `tf.data` pipeline, and changed, without reading it."""

from __future__ import annotations

import math
import re
from typing import Any
from typing import Collection
from typing import Iterator

import tensorflow as tf
from tensorflow.core.framework import tensor_pb2
from tensorflow.core.framework import types_pb2
from tensorflow.python.data.ops import dataset_ops
from tensorflow.python.framework import auto_control_deps_utils

_POLICIES = tf.data.experimental.AutoShardPolicy
_BATCHES = ("Batch", "PaddedBatch", "ParallelBatch")
_ONE_FOR_ONE = ("Map", "ParallelMap", "Prefetch", "Options", "Restructured")
# The place of an op's `seed` among its inputs. `seed2` and a generator follow.
_SEED_INPUT = {"ShuffleDatasetV3": 2, "RandomDataset": 0, "RandomDatasetV2": 0}
_STATE_TYPE = b"tensorflow::Iterator"
CHANCE = re.compile(  # Ops that may give other values for the same rows.
    r"Random|Multinomial|TruncatedNormal|SampleDistorted|CandidateSampler"
    r"|ReadVariable|ResourceGather"  # Their values depend on the prefetching.
    r"|^State(less|ful)(?!If|While|Case|Partitioned)"
)


def plain(dataset: Any) -> Any:
    """`dataset`, or the one that it distributes on this worker."""
    if not isinstance(dataset, tf.distribute.DistributedDataset):
        return dataset
    whole = getattr(dataset, "_original_dataset", None)
    return dataset._datasets[0] if whole is None else whole


def distributed_like(dataset: Any, other: Any) -> Any:
    """Undoes `plain(other)` on `dataset`."""
    if not isinstance(other, tf.distribute.DistributedDataset):
        return dataset
    strategy, options = other._strategy, other._options
    if hasattr(other, "_original_dataset"):
        return strategy.experimental_distribute_dataset(dataset, options)
    return strategy.distribute_datasets_from_function(
        lambda _: dataset, options
    )


def kind(stage: Any) -> str:
    """Such as "Map". It is empty for a user's class, whatever its name."""
    known = type(stage).__module__.startswith(("tensorflow.", __name__))
    name = type(stage).__name__ if known else ""
    return name.lstrip("_").removesuffix("Dataset")


def stages(dataset: Any, up_to: Collection[str] = ()) -> Iterator[Any]:
    """Each stage once, but for those that feed one of the kinds `up_to`."""
    seen, pending = set(), [dataset]
    while pending:  # A pipeline can be deeper than Python's stack.
        stage = pending.pop()
        if id(stage) not in seen:
            seen.add(id(stage))
            yield stage
            pending += [] if kind(stage) in up_to else stage._inputs()


def ops(dataset: Any) -> set[str]:
    """The stages, by the names of their ops, and the ops of their functions."""
    found = set()
    for stage in stages(dataset):
        found.add(f"{kind(stage)}Dataset")
        for wrapper in stage._functions():
            found.update(ops_of(wrapper.function))
    return found


def ops_of(function: Any) -> set[str]:
    """The ops of a stage's function, and of those that it calls."""
    if is_legacy(function):
        parts = function, *function._sub_functions.values()
        bodies = [part.cached_definition.node_def for part in parts]
    else:
        graph = function.graph.as_graph_def()
        bodies = [graph.node, *(f.node_def for f in graph.library.function)]
    return {node.op for body in bodies for node in body}


def is_legacy(function: Any) -> bool:
    """Whether it comes from `map_with_legacy_function` or its like."""
    return not hasattr(function, "graph")


def is_split_by_rows(dataset: Any) -> bool:
    """Whether each worker makes every batch, and keeps a part of it."""
    if isinstance(dataset, tf.distribute.DistributedDataset):
        whole = getattr(dataset, "_original_dataset", None)
        return whole is not None and is_split_by_rows(whole)
    policy = dataset.options().experimental_distribute.auto_shard_policy
    if policy != _POLICIES.AUTO:
        return policy == _POLICIES.DATA
    # Ask the rewrite itself. Of two batches, it leaves one if it divides rows,
    # and both if it divides the files before them.
    specs = tf.nest.flatten(dataset.element_spec)
    shard = tf.raw_ops.AutoShardDataset(
        input_dataset=tf.data.experimental.to_variant(dataset.repeat().take(2)),
        num_workers=2,
        index=0,
        output_types=[tf.variant] * len(specs),
        output_shapes=[None] * len(specs),
    )
    return int(tf.raw_ops.DatasetCardinality(input_dataset=shard)) == 1


def _lacks_seed(stage: Any) -> bool:
    return not (int(stage._seed) or int(stage._seed2))


def is_unseeded(dataset: Any) -> bool:
    """Whether a stage draws other orders or numbers in each process."""
    drawing = (s for s in stages(dataset) if kind(s) in ("Shuffle", "Random"))
    return any(map(_lacks_seed, drawing))


def _held_bytes(dataset: Any) -> int:
    held = [t for s in stages(dataset) for t in getattr(s, "_tensors", ())]
    return sum(t.shape.num_elements() * t.dtype.size for t in held)


def graph_of(dataset: Any) -> Graph | None:
    """`None` if the dataset is too large for a graph, or has no such form."""
    if _held_bytes(dataset) > 1 << 30:
        return None
    ignore = tf.data.experimental.ExternalStatePolicy.IGNORE
    try:
        text = dataset._as_serialized_graph(None, True, ignore).numpy()
    except tf.errors.OpError:
        return None
    return Graph(dataset, text) if text else None


class Graph:
    """A dataset as a `GraphDef`, which copies the data that it holds in memory.

    What is built from it shares the original's resources, such as caches.
    """

    def __init__(self, dataset: Any, text: bytes) -> None:
        self._dataset = dataset
        self._graph = tf.compat.v1.GraphDef.FromString(text)
        self._nodes = {node.name: node for node in self._graph.node}
        for stage in stages(dataset):
            self._share([wrapper.function for wrapper in stage._functions()])

    def _share(self, functions: list[Any]) -> None:
        """Replaces the graph's copies of a stage's variables and tables."""
        captured = [x for f in functions for x in f.captured_inputs]
        if not (handles := [x for x in captured if x.dtype == tf.resource]):
            return
        name = tf.compat.as_str(functions[0].name)
        traced = (f for f in functions if not is_legacy(f))
        variables = {id(v.handle) for f in traced for v in f.variables}
        resources = {
            node.name
            for node in self._graph.node
            if any(v.type == types_pb2.DT_RESOURCE for v in node.attr.values())
        }
        for node in self._nodes.values():
            if all(value.func.name != name for value in node.attr.values()):
                continue
            places = [i for i, x in enumerate(node.input) if x in resources]
            for place, x in zip(places, handles):
                text = tf.io.serialize_tensor(x).numpy()
                handle = tensor_pb2.TensorProto.FromString(text)
                # An anonymous table cannot be found by its name.
                if id(x) in variables or b"Resource-" not in text:
                    node.input[place] = self._add(handle)

    def last(self, *names: str) -> Any:
        return [node for node in self._graph.node if node.op in names][-1]

    def constant(self, node: Any, index: int) -> Any:
        return self._nodes[node.input[index]].attr["value"].tensor

    def _add(self, tensor: Any) -> str:
        node = self._graph.node.add(
            name=f"n{len(self._graph.node)}", op="Const"
        )
        node.attr["dtype"].type = tensor.dtype
        node.attr["value"].tensor.CopyFrom(tensor)
        return node.name

    def _number(self, value: int) -> str:
        return self._add(tf.make_tensor_proto(value, tf.int64))

    def unseeded(self) -> list[tuple[Any, str]]:
        """Each such node, with its generator's name if that has one order."""
        found = []
        for node in self._graph.node:
            at = _SEED_INPUT.get(node.op)
            seeds = () if at is None else (at, at + 1)
            if seeds and not any(
                tf.make_ndarray(self.constant(node, i)) for i in seeds
            ):
                handles = self.constant(node, -1).resource_handle_val
                anew = any(value.b for value in node.attr.values())
                fixed = handles[0].name if handles and not anew else ""
                found.append((node, fixed))
        return found

    def set_seed(self, node: Any, seed: int) -> None:
        at = _SEED_INPUT[node.op]
        own = self._graph.node.add(
            name=f"{node.name}_", op="DummySeedGenerator"
        )
        node.input[at:] = self._number(seed), self._number(0), own.name
        if node.op == "RandomDataset":  # With a seed, it would repeat itself.
            node.op = "RandomDatasetV2"
            node.attr["rerandomize_each_iteration"].b = True

    def skip_in_repeat(self, rounds: int, elements: int) -> None:
        """Has the last `repeat` leave out that many of each."""
        skip = self.last("RepeatDataset")
        left = max(tf.make_ndarray(self.constant(skip, 1)) - rounds, -1)
        repeat = self._graph.node.add()
        repeat.CopyFrom(skip)
        repeat.name, repeat.input[1] = "repeat", self._number(left)
        skip.op = "SkipDataset"
        skip.input[:] = repeat.name, self._number(elements)

    def build(self) -> Any:
        original, text = self._dataset, self._graph.SerializeToString()
        with tf.device(original._variant_tensor.device):
            variant = tf.raw_ops.DatasetFromGraph(graph_def=text)
        return _Rebuilt(original, variant)


class _Rebuilt(dataset_ops.UnaryUnchangedStructureDataset):
    """Keeps alive the dataset whose functions and resources it uses."""


class Draws:
    """Reads and sets how many numbers a seeded stage has drawn for its orders.

    Only an iterator's checkpoint shows that. So this keeps an iterator that is
    never read, and takes back the two numbers that it drew.
    """

    EACH_ORDER = 2

    def __init__(self, stage: Any) -> None:
        options = tf.data.Options()
        options.autotune.enabled = options.experimental_warm_start = False
        options.experimental_symbolic_checkpoint = False
        options.experimental_optimization.apply_default_optimizations = False
        self._iterator = iter(stage.with_options(options))
        self.assign(self.numpy() - self.EACH_ORDER)

    def _checkpoint(self) -> tuple[Any, int, Any, list[Any]]:
        """All records, and the index, proto and numbers of the stage's own."""
        records = tf.raw_ops.SerializeIterator(
            resource_handle=self._iterator._iterator_resource,
            external_state_policy=1,  # It is ignored.
        )
        text = tf.io.serialize_tensor(records).numpy()
        end = text.index(b"epoch_num_random_samples")
        index = text.count(_STATE_TYPE, 0, end) - 1
        text = tf.io.serialize_tensor(records[index]).numpy()
        start = text.index(_STATE_TYPE) - 2  # Of its tag and its length.
        record = tensor_pb2.VariantTensorDataProto.FromString(text[start:])
        count = record.metadata.count(b"@@")
        numbers = tf.raw_ops.UncompressElement(
            compressed=_parsed(record.tensors[0]),
            output_types=[tf.int64] * count,
            output_shapes=[[]] * count,
        )
        return records, index, record, numbers

    def numpy(self) -> int:
        return int(self._checkpoint()[3][0])

    def assign(self, count: int) -> None:
        records, index, record, numbers = self._checkpoint()
        numbers[0] = tf.constant(count, tf.int64)
        packed = tf.raw_ops.CompressElement(components=numbers)
        record.tensors[0].ParseFromString(
            tf.io.serialize_tensor(packed).numpy()
        )
        own = tensor_pb2.TensorProto(dtype="DT_VARIANT", variant_val=[record])
        parts = tf.unstack(records)
        parts[index] = _parsed(own)
        tf.raw_ops.DeserializeIterator(
            resource_handle=self._iterator._iterator_resource,
            serialized=tf.stack(parts),
        )


def _parsed(proto: Any) -> Any:
    return tf.io.parse_tensor(proto.SerializeToString(), tf.variant)


def _with_small_buffer(stage: Any) -> Any:
    """A stage with the same seed generator, if that makes checkpoints cheaper.

    They take as long for a place in the buffer as a `Graph` for 600 bytes.
    """
    places = int(getattr(stage, "_buffer_size", 0))
    if places <= 256 + _held_bytes(stage) // 4096:
        return stage
    graph, one = graph_of(stage), tf.data.Dataset.range(1)
    if graph is None:
        return None
    handle = graph.constant(graph.last("ShuffleDatasetV3"), -1)
    variant = tf.raw_ops.ShuffleDatasetV3(
        input_dataset=one._variant_tensor,
        buffer_size=1,
        seed=1,
        seed2=1,
        seed_generator=tf.io.parse_tensor(
            handle.SerializeToString(), tf.resource
        ),
        **one._flat_structure,
    )
    return _Rebuilt(one, variant)


def _written(graph: Any) -> list[Any]:
    """The captures, but for variables that are set elsewhere and only read."""
    read = auto_control_deps_utils.get_read_only_resource_input_indices_graph(
        graph
    )
    skipped = {id(graph.inputs[index]) for index in read}
    return [x for x, inner in graph.captures if id(inner) not in skipped]


def counters(dataset: Any, up_to: Collection[str] = ("Cache",)) -> list[Any]:
    """What makes one pass differ from the next: `Draws`, and seed variables.

    What feeds a cache runs once, in the first pass of each process.
    """
    found: list[Any] = []
    for stage in stages(dataset, up_to):
        anew = getattr(stage, "_reshuffle_each_iteration", False)
        anew = anew or getattr(stage, "_rerandomize", False)
        if anew and not _lacks_seed(stage):
            with tf.device("CPU:0"):
                twin = _with_small_buffer(stage)
                found += [] if twin is None else [Draws(twin)]
        for wrapper in stage._functions():
            if is_legacy(function := wrapper.function):
                continue
            small = {
                id(getattr(v, "_handle", None)): v
                for v in function.variables
                if v.dtype.is_integer and v.shape.num_elements() in (1, 2, 3)
            }
            handles = map(id, _written(function.graph))
            found += [small[handle] for handle in handles if handle in small]
    return found


def has_cache(dataset: Any) -> bool:
    return any(kind(stage) == "Cache" for stage in stages(dataset))


def moves_cache(dataset: Any) -> bool:
    """Whether an unread iterator starts a cache, or spends its seeded order."""
    caches = (s for s in stages(dataset) if kind(s) == "Cache")
    return bool(dataset.options().experimental_warm_start) or any(
        kind(stage) in ("Shuffle", "Random") and not _lacks_seed(stage)
        for cache in caches
        for stage in stages(cache)
    )


def count(dataset: Any, most: int) -> int:
    """Reads up to `most` elements, and leaves what feeds a cache unmoved."""
    drawing = counters(dataset, up_to=()) if has_cache(dataset) else []
    before = [each.numpy() for each in drawing]
    zero = tf.zeros((), tf.int64)
    found = int(dataset.take(most).reduce(zero, lambda n, _: n + 1))
    for each, value in zip(drawing, before):
        each.assign(value)
    return found


def repeated(dataset: Any) -> tuple[Any, int]:
    """What a `repeat` repeats, and how many of its elements make a batch.

    The first is `None` unless all later stages keep that number fixed.
    """
    sizes = []
    while kind(dataset) in (*_BATCHES, *_ONE_FOR_ONE):
        sizes.append(int(getattr(dataset, "_batch_size", 1)))
        (dataset,) = dataset._inputs()
    found = dataset._inputs()[0] if kind(dataset) == "Repeat" else None
    return found, math.prod(sizes)
