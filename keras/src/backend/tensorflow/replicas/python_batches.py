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

# `DeepCopy` raises on other numbers, such as float8. No string is borrowed.
_COPIED = {
    *(tf.bool, tf.bfloat16, tf.float16, tf.float32, tf.float64),
    *(tf.int8, tf.int16, tf.int32, tf.int64, tf.complex64, tf.complex128),
    *(tf.uint8, tf.uint16, tf.uint32, tf.uint64),
}


def unshared(dataset: Any, adapter: Any, strategy: Any) -> Any:
    """Returns `dataset`, copying its batches if `strategy` is to slice them."""
    if strategy.num_replicas_in_sync == 1 or isinstance(adapter, _NATIVE):
        return dataset
    if not isinstance(dataset, tf.data.Dataset):  # The adapter distributed it.
        return dataset

    @tf.autograph.experimental.do_not_convert
    def copy(*batch: Any) -> Any:
        leaves = [
            tf.raw_ops.DeepCopy(x=x)
            if isinstance(x, tf.Tensor) and x.dtype in _COPIED
            else x
            for x in tf.nest.flatten(batch)
        ]
        return tf.nest.pack_sequence_as(dataset.element_spec, leaves)

    return dataset.map(copy)
