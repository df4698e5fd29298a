"""Batches that come from Python, and may share its arrays' memory."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from keras.src.trainers.data_adapters import array_data_adapter
from keras.src.trainers.data_adapters import tf_dataset_adapter

# These make their batches with TensorFlow's ops.
_NATIVE = (
    array_data_adapter.ArrayDataAdapter,
    tf_dataset_adapter.TFDatasetAdapter,
)


def unshared(dataset: Any, adapter: Any, strategy: Any) -> Any:
    """Returns `dataset`, copying its batches if `strategy` is to slice them."""
    if strategy.num_replicas_in_sync == 1 or isinstance(adapter, _NATIVE):
        return dataset

    @tf.autograph.experimental.do_not_convert
    def copy(*batch: Any) -> Any:
        leaves = [
            tf.raw_ops.DeepCopy(x=x) if isinstance(x, tf.Tensor) else x
            for x in tf.nest.flatten(batch)
        ]
        return tf.nest.pack_sequence_as(dataset.element_spec, leaves)

    return dataset.map(copy)
