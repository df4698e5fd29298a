"""Counts of a replica's rows and loss terms, and arithmetic on them.

A count is a Python number where shapes are static, so that it adds no ops, and
a float64 scalar otherwise.
"""

from __future__ import annotations

import importlib
from typing import Any
from typing import NamedTuple

import tensorflow as tf

from keras.src import ops
from keras.src import tree
from keras.src.backend.tensorflow.replicas import context
from keras.src.losses import loss as loss_module

MEANS = ("sum_over_batch_size", "mean", "mean_with_sample_weight")
try:  # Only patched TensorFlow tells a replica the rows of the others.
    UNEVEN: Any = importlib.import_module(
        "tensorflow.python.distribute.uneven_batches"
    )
except ImportError:
    UNEVEN = None
_SELECTING_OPS = ("Where", "DynamicPartition", "Unique")


class Terms(NamedTuple):
    """What a `Loss` reduces."""

    values: Any
    sample_weight: Any
    mask: Any


def totals(strategy: Any, local: list[list[Any]]) -> list[Any]:
    """Adds up lists of counts, one for each replica of this process."""
    # Another worker's counts may be dynamic when these are not.
    if not context.on_workers(strategy) and not any(
        map(tf.is_tensor, tree.flatten(local))
    ):
        return [sum(column) for column in zip(*local)]
    vectors = [tf.convert_to_tensor(row, tf.float64) for row in local]
    (totals,) = context.sum_over_replicas(strategy, [vectors])
    return tf.unstack(totals, len(local[0]))


def first_batched(data: Any) -> Any:
    kinds = tf.Tensor, tf.RaggedTensor, tf.SparseTensor
    for leaf in tree.flatten(data):
        if isinstance(leaf, kinds) and leaf.shape.rank != 0:
            return leaf
    return None


def rows(data: Any) -> Any:
    leaf = first_batched(data)
    if leaf is None:
        return 1
    if leaf.shape.rank and leaf.shape[0] is not None:
        return leaf.shape[0]
    return tf.cast(tf.shape(leaf)[0], tf.float64)


def is_selection(tensor: Any, rows: Any) -> bool:
    """Whether a tensor's length seems to depend on the values in a batch."""
    if not isinstance(tensor, tf.Tensor):
        return False
    if tensor.shape.rank and tensor.shape[0] is not None:
        return not tf.is_tensor(rows) and tensor.shape[0] % max(rows, 1) != 0
    pending, seen = [tensor.op], {tensor.op}
    while pending:
        op = pending.pop()
        if op.type in _SELECTING_OPS:
            return True
        sources = {x.op for x in op.inputs if not x.shape.is_fully_defined()}
        pending.extend(sources - seen)
        seen |= sources
    return False


def is_weighted(terms: Terms, reduction: str) -> bool:
    """Whether the terms count for different amounts in a mean."""
    return terms.mask is not None or (
        terms.sample_weight is not None
        and reduction == "mean_with_sample_weight"
    )


def count(terms: Terms, reduction: str) -> Any:
    values, weights, mask = terms
    if is_weighted(terms, reduction):
        if reduction != "mean_with_sample_weight":
            weights = None
        weights = loss_module.apply_mask(weights, mask, "float64", "sum")
        return tf.stop_gradient(tf.reduce_sum(ops.cast(weights, "float64")))
    if values.shape.is_fully_defined():
        return values.shape.num_elements()
    return tf.cast(tf.size(values, out_type=tf.int64), tf.float64)


def factor(count: Any, total: Any, replicas: int) -> Any:
    if tf.is_tensor(total):
        return where(tf.equal(total, 0), 1, replicas * count / total)
    return replicas * count / total if total else 1


def uneven_factor(terms: Any = None) -> Any:
    """The `factor` for a mean of `terms`, as far as TensorFlow knows it."""
    found = UNEVEN and UNEVEN.factor(terms)
    return 1 if found is None else found


def where(condition: Any, constant: int, other: Any) -> Any:
    if tf.is_tensor(condition):
        return tf.where(condition, tf.constant(constant, tf.float64), other)
    return constant if condition else other


def times(value: Any, factor: Any) -> Any:
    if not tf.is_tensor(factor) and factor == 1:
        return value
    # The mean of an empty replica is NaN. A GPU lacks this op for bfloat16.
    dtype = tf.float32 if value.dtype == tf.bfloat16 else value.dtype
    factor = ops.cast(factor, dtype)
    product = tf.math.multiply_no_nan(tf.cast(value, dtype), factor)
    return tf.cast(product, value.dtype)


def unless_empty(value: Any, rows: Any) -> Any:
    """Zero for the NaN that is a mean of no rows. Any other value counts."""
    if tf.get_static_value(rows) or not isinstance(value, tf.Tensor):
        return value
    undefined = tf.equal(rows, 0) & tf.math.is_nan(value)
    return tf.where(undefined, tf.zeros_like(value), value)
