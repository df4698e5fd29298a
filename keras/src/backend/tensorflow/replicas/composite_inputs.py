"""Sparse and ragged inputs under a strategy."""

from __future__ import annotations

from typing import Any
from typing import Callable

import tensorflow as tf

from keras.src import tree
from keras.src.trainers.data_adapters import data_adapter_utils


def to_symbolic_batch(convert: Callable[[Any], Any], batch: Any) -> Any:
    """Converts a batch's leaves, but for sparse and ragged inputs."""

    def convert_input(value: Any) -> Any:
        composite = isinstance(value, (tf.SparseTensor, tf.RaggedTensor))
        return value if composite else convert(value)

    x, *rest = data_adapter_utils.unpack_x_y_sample_weight(batch)
    x = tree.map_structure(convert_input, x)
    return (x, *tree.map_structure(convert, rest))


def distribute(strategy: Any, dataset: Any) -> Any:
    """`experimental_distribute_dataset`, also for sparse tensors.

    `tf.data` cannot rebatch a sparse tensor into a part without rows.
    """
    replicas = strategy.num_replicas_in_sync
    specs = tf.nest.flatten(dataset.element_spec)
    if replicas == 1 or not any(
        isinstance(spec, tf.SparseTensorSpec) for spec in specs
    ):
        return strategy.experimental_distribute_dataset(dataset)

    def local_parts(context: Any) -> Any:
        # Workers take the parts in turn, as `predict` expects.
        indices = tf.data.Dataset.range(
            context.input_pipeline_id, replicas, context.num_input_pipelines
        )

        def split(*batch: Any) -> Any:
            whole = (
                batch if isinstance(dataset.element_spec, tuple) else batch[0]
            )
            return indices.map(
                lambda index: tf.nest.map_structure(
                    lambda value: _part(value, index, replicas), whole
                )
            )

        return dataset.flat_map(split)

    return strategy.distribute_datasets_from_function(local_parts)


def _part(value: Any, index: Any, count: int) -> Any:
    rows = tf.shape(value, out_type=tf.int64)[0]
    size = (rows + count - 1) // count
    start = tf.minimum(index * size, rows)
    stop = tf.minimum(start + size, rows)
    if not isinstance(value, tf.SparseTensor):
        return value[start:stop]
    others = tf.unstack(value.dense_shape, value.shape.rank)[1:]
    part = tf.sparse.slice(
        value, [start] + [0] * len(others), [stop - start, *others]
    )
    part.set_shape(tf.TensorShape([None]).concatenate(value.shape[1:]))
    return part
