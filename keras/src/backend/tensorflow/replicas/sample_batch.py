"""A batch to build a distributed model on, at no cost to the first epoch."""

import contextlib
import math
from typing import Any

import tensorflow as tf

from keras.src import tree
from keras.src.trainers.data_adapters import generator_data_adapter


def build(model: Any, epoch_iterator: Any) -> None:
    """Builds a model's layers, losses, metrics and optimizer.

    The specs of a dataset often lack the batch size, while the step sees it and
    may rely on that. Where the build does fail without it, it is tried again.
    """

    def build_on(batch: Any) -> None:
        with model.distribute_strategy.scope():
            model._symbolic_build(data_batch=batch)

    batch = sample_batch(model, epoch_iterator)
    if all(isinstance(leaf, tf.TensorSpec) for leaf in tree.flatten(batch)):
        with contextlib.suppress(Exception):
            return build_on(batch)
        with contextlib.suppress(Exception):
            return build_on(_with_batch_size(batch, model, epoch_iterator))
        batch = _draw(model.distribute_strategy, epoch_iterator)
    build_on(batch)


def sample_batch(model: Any, epoch_iterator: Any) -> Any:
    """Returns one replica's part of the first batch, or its specs.

    Only shapes and dtypes are needed. Starting an iterator moves a reshuffled
    dataset on to its next order, so none is started where the specs will do.
    """
    specs = tree.map_structure(
        _replica_spec, epoch_iterator._distributed_dataset.element_spec
    )
    # A layer's `build`, unlike a loss's or metric's, may use the batch size.
    first_axis = int(all(layer.built for layer in model._flatten_layers()))
    if all(_is_known(spec, first_axis) for spec in tree.flatten(specs)):
        return specs
    return _draw(model.distribute_strategy, epoch_iterator)


def _with_batch_size(specs: Any, model: Any, epoch_iterator: Any) -> Any:
    """Raises unless the dataset can tell the size that it was batched to."""
    dataset = epoch_iterator.data_adapter.get_tf_dataset()
    variant = tf.data.experimental.to_variant(dataset)
    size = int(tf.raw_ops.ComputeBatchSize(input_dataset=variant))
    if size < 1:
        raise ValueError("The dataset has no fixed batch size.")
    rows = math.ceil(size / model.distribute_strategy.num_replicas_in_sync)
    return tree.map_structure(
        lambda spec: tf.TensorSpec([rows, *spec.shape[1:]], spec.dtype), specs
    )


def _draw(strategy: Any, epoch_iterator: Any) -> Any:
    adapter = epoch_iterator.data_adapter
    if isinstance(adapter, generator_data_adapter.GeneratorDataAdapter):
        # What is drawn from a generator is gone, but for these few batches.
        kept = type(epoch_iterator)(
            x=(batch for batch in adapter._first_batches),
            distribute_strategy=strategy,
        )
        # Not `iter(kept)`, which is a reference cycle. Ending an unfinished
        # iterator in the garbage collector can deadlock.
        iterator = iter(kept._distributed_dataset)
    else:
        *_, iterator = next(iter(epoch_iterator))
    return strategy.experimental_local_results(next(iterator))[0]


def _replica_spec(spec: Any) -> Any:
    distributed = spec is not None and issubclass(
        spec.value_type, tf.distribute.DistributedValues
    )
    return spec._value_specs[0] if distributed else spec


def _is_known(spec: Any, first_axis: int) -> bool:
    return (
        isinstance(spec, tf.TensorSpec)
        and spec.shape[first_axis:].is_fully_defined()
    )
