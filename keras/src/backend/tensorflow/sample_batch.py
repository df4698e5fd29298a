"""A batch to build a distributed model on, at no cost to the first epoch."""

from typing import Any

import tensorflow as tf

from keras.src import tree
from keras.src.trainers.data_adapters import generator_data_adapter


def sample_batch(model: Any, epoch_iterator: Any) -> Any:
    """Returns one replica's part of the first batch, or its specs.

    Only shapes and dtypes are needed. Starting an iterator moves a reshuffled
    dataset on to its next order, so none is started where the specs will do.
    """
    strategy = model.distribute_strategy
    specs = tree.map_structure(
        _replica_spec, epoch_iterator._distributed_dataset.element_spec
    )
    # A layer's `build`, unlike a loss's or metric's, may use the batch size.
    first_axis = int(all(layer.built for layer in model._flatten_layers()))
    if all(_is_known(spec, first_axis) for spec in tree.flatten(specs)):
        return specs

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
