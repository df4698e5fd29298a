"""Random values that depend on neither the compiler nor the replicas.

A value is a function of its seed and of its place in the draw of one device.
Philox has the same bits with and without XLA, which TensorFlow's samplers do
not, so the bits are turned into values here. For the seed `[key, step]`, block
`i` of 128 bits has that key and the counter `[i, step]`. A replica thus draws
only the blocks of its own rows, once it knows how many rows precede them.
"""

from __future__ import annotations

import functools
import math
import numbers
import os
import warnings
import weakref
from typing import Any
from typing import Callable
from typing import NamedTuple

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from keras.src import tree
from keras.src.backend.common import global_state
from keras.src.backend.common import standardize_dtype
from keras.src.backend.common.symbolic_scope import in_symbolic_scope
from keras.src.backend.tensorflow import internals
from keras.src.backend.tensorflow.replicas import context
from keras.src.backend.tensorflow.replicas import meetings
from keras.src.backend.tensorflow.replicas import seeds
from keras.src.random.seed_generator import draw_seed


def _read_switch() -> bool:
    value = os.environ.get("KERAS_INVARIANT_RANDOM", "")
    if value not in ("", "0", "1"):
        raise ValueError(
            "The environment variable `KERAS_INVARIANT_RANDOM` must be 0 or 1. "
            f"Received: KERAS_INVARIANT_RANDOM={value}"
        )
    return value == "1"


ENABLED = _read_switch()

_MANTISSA = {tf.float16: 10, tf.bfloat16: 7, tf.float32: 23, tf.float64: 52}
# The values allowed to a row where no device would draw the whole array.
_APART = 2**36
# `AugMix` and `RandAugment` equalize with the histogram of a whole batch.
_MIXING_LAYERS = ("AugMix", "CutMix", "MixUp", "Mosaic", "RandAugment")
_FEATURE = internals.Feature(
    "give a replica the random values of its rows",
    *("ReplicaThread", "ResourceVariable"),
)


def _in_xla() -> bool:
    return tf.__internal__.get_enclosing_xla_context() is not None


# Warnings.

_warned: set[str] = set()


def _warn(message: str) -> None:
    if message not in _warned and not in_symbolic_scope():
        _warned.add(message)
        warnings.warn(
            f"Despite `KERAS_INVARIANT_RANDOM=1`, {message}", stacklevel=3
        )


def _keras_layers() -> list[str]:
    """The Keras classes of the layer that is being called."""
    scopes = global_state.get_global_attribute("name_scope_stack")
    classes = type(scopes[-1].caller).__mro__ if scopes else ()
    return [c.__name__ for c in classes if c.__module__.startswith("keras.")]


def _warn_of_mixing() -> bool:
    """Warns, on a replica, if the layer that draws is one that mixes rows."""
    names = [name for name in _keras_layers() if name in _MIXING_LAYERS]
    for name in names:
        _warn(
            f"`{name}` mixes only the rows of one replica, so its results "
            "differ from one device's. Apply it in the `tf.data` pipeline."
        )
    return bool(names)


def warn_of_rejection(name: str, shape: Any) -> None:
    """For a sampler that takes as many bits as it happens to need."""
    if not ENABLED or (context.replica_context() and _warn_of_mixing()):
        return
    if _in_xla() or (context.replica_context() and _has_example_rows(shape)):
        _warn(
            f"`keras.random.{name}` samples by rejection, so its values under "
            "XLA and on replicas differ from those of one device without XLA. "
            "Draw them in the `tf.data` pipeline."
        )


# The place of a replica's rows in the batch.

_tables: Any = weakref.WeakKeyDictionary()
# Not thread-local: each replica has a thread of its own.
_in_step: list[Any] = []
# Each local replica's rows while tracing: `None` if dynamic, 0 if not a part.
_known_rows: dict[int, int | None] = {}


def _table(index: int) -> Any:
    """A local replica's table of each replica's rows, and the size of a row.

    It is a variable, since the trace of a nested function outlives a step. No
    object tracks it, so it is in no checkpoint.
    """
    strategy = tf.distribute.get_strategy()
    if strategy not in _tables:
        shape, tables = (internals.replica_count(strategy), 2), []
        for device in strategy.extended.worker_devices:
            with tf.init_scope(), tf.device(device):
                zeros = tf.zeros(shape, tf.int64)
                tables.append(internals.ResourceVariable(zeros, False))
        _tables[strategy] = tables
    return _tables[strategy][index]


def _fill_table(rows: Any, row_size: Any = 0, split: bool = True) -> None:
    replica, index = context.replica_context(), meetings.index()
    replicas = internals.replica_count(replica.strategy)
    own = tf.one_hot(replica.replica_id_in_sync_group, replicas, dtype=tf.int64)
    sizes = [tf.cast(size, tf.int64) for size in (rows, row_size)]
    table = own[:, None] * tf.stack(sizes)
    if split and context.on_workers(replica.strategy):
        table = replica.all_reduce("SUM", table)
    elif split and index:
        # Replicas take turns in order, and need only the earlier ones' rows.
        table += _table(index - 1)
    _table(index).assign(table, read_value=False)
    global_state.set_global_attribute("has_replica_table", True)
    _known_rows[index] = (None if tf.is_tensor(rows) else rows) if split else 0


def _has_table() -> bool:
    # A function that is traced for shapes serves the real step later.
    return (
        tf.distribute.get_strategy() in _in_step
        or global_state.get_global_attribute("has_replica_table", False)
        or in_symbolic_scope()
    )


def _note(data: Any, split: bool = True) -> None:
    # `counts` imports `keras.ops`, which imports this backend.
    from keras.src.backend.tensorflow.replicas import counts

    row_size = sum(
        tf.reduce_prod(tf.shape(leaf, tf.int64)[1:])
        for leaf in tree.flatten(data)
        if isinstance(leaf, tf.Tensor)
    )
    _fill_table(counts.rows(data), row_size, split)


def note_inputs(inputs: Any) -> None:
    """In a custom loop, takes the first layer's inputs for the batch."""
    if not ENABLED or _has_table() or not meetings.can_meet():
        return
    if any(map(tf.is_tensor, tree.flatten(inputs))) and _FEATURE.check():
        _note(inputs)


def noting_batch(model: Any) -> Callable[[Any], Any]:
    """Decorates a function that runs a step of `model` on all replicas."""

    def decorate(run_step: Any) -> Any:
        @functools.wraps(run_step)
        def wrapper(data: Any) -> Any:
            strategy = model.distribute_strategy
            alone = internals.replica_count(strategy) == 1
            if alone or context.on_tpu(strategy) or not _FEATURE.check():
                return run_step(data)
            strategy.run(_note, (data, context.is_split(data)))
            _in_step.append(strategy)
            try:
                return run_step(data)
            finally:
                _in_step.remove(strategy)

        return wrapper if ENABLED else run_step

    return decorate


def _step_rows() -> int | None:
    if in_symbolic_scope() or not (
        _has_table() and internals.replica_thread(_FEATURE)
    ):
        return 0
    return _known_rows.get(meetings.index(), 0)


def _has_example_rows(shape: Any) -> bool:
    # A model's `train_step` can draw outside any layer, as a GAN's does.
    return seeds.shape_is_per_example(shape, _step_rows())


def _warn_of_length(length: int | None) -> None:
    """Warns if a draw that is taken to be per example cannot be."""
    rows = _step_rows()
    if length and (length == 1 if rows is None else length % (rows or 1)):
        _warn(
            "a draw whose first dimension is not the batch's has other values "
            "on each replica than on one device. Put the batch first, or give "
            "dropout a `noise_shape` that broadcasts over it."
        )


def _first_element(shape: Any) -> Any:
    """Where this replica's part of a draw per example starts in the whole."""
    replica = context.replica_context().replica_id_in_sync_group
    sizes = tf.cast(shape, tf.int64)
    length, size = sizes[0], tf.reduce_prod(sizes)
    has_thread = internals.replica_thread(_FEATURE) is not None
    if has_thread and not _has_table() and meetings.can_meet():
        _fill_table(length)
    if not (has_thread and _has_table()):
        _warn(
            "a replica cannot learn the others' rows inside a `tf.function`, "
            "branch or loop of its own, and takes all to have as many. With "
            "an uneven batch, its random values are not one device's. Put "
            "`tf.function` on the model's `call`, or around `strategy.run`."
        )
        return tf.cast(replica, tf.int64) * size
    if tf.get_static_value(replica) == 0:
        return None
    rows, row_sizes = tf.unstack(_table(meetings.index()), axis=1)
    before = tf.reduce_sum(rows[:replica])
    own = tf.maximum(rows[replica], 1)
    # A draw can have several rows for an example, as after a reshape.
    fits = (length % own == 0) & (row_sizes[replica] == row_sizes[0])
    return before * tf.where(fits, size // own, tf.constant(_APART, tf.int64))


# Bits.


class Drawn(NamedTuple):
    """Stands for a seed where `draw_seed` has been called already."""

    state: Any


def _canonical(shape: Any) -> Any:
    if isinstance(shape, (list, tuple)) and any(map(tf.is_tensor, shape)):
        shape = [tf.cast(size, tf.int32) for size in shape]
    return tf.convert_to_tensor(shape, dtype_hint=tf.int32)


def _within_bounds(draw: Callable[..., Any], shape: Any) -> Any:
    """XLA's op takes no shape that depends on values, as after a selection."""
    static = seeds.static_shape(shape) if _in_xla() else None
    if static is None or static.is_fully_defined():
        return draw(shape=shape)
    flat = tf.reshape(tf.zeros(shape, tf.bool), [-1])
    bound = tf.shape(xla.remove_dynamic_dimension_size(flat, 0))
    words = tf.reshape(tf.slice(draw(shape=bound), [0], tf.shape(flat)), shape)
    words.set_shape(static)
    return words


def _words(
    shape: Any,
    seed: Any,
    dtype: Any,
    is_per_example: Callable[[], bool] | None = None,
    convert: Callable[[Any], Any] = lambda words: words,
) -> Any:
    """Random bits as `dtype`, which is `tf.uint32` or `tf.uint64`.

    `convert` maps each word, before a replica copies its slice of them.
    """
    shape = _canonical(shape)
    first = None
    if context.replica_context():
        _warn_of_mixing()
        if seed is None:
            _warn(
                "a replica has no access to the global seed. Give each draw "
                "a `keras.random.SeedGenerator` that is made in `__init__`."
            )
        rule = is_per_example or (lambda: _has_example_rows(shape))
        static = seeds.static_shape(shape)
        if static.rank != 0 and rule():
            _warn_of_length(static[0] if static.rank else None)
            first = _first_element(shape)

    state = seed.state if isinstance(seed, Drawn) else draw_seed(seed)
    state = tf.cast(state, tf.int64)
    per_block = 16 // dtype.size

    def philox(shape: Any, block: Any = None) -> Any:
        counter = state * tf.constant([0, 1], tf.int64)
        if block is not None:
            counter += block * tf.constant([1, 0], tf.int64)
        draw = functools.partial(
            tf.raw_ops.StatelessRandomUniformFullIntV2,
            key=tf.bitcast(tf.slice(state, [0], [1]), tf.uint64),
            counter=tf.bitcast(counter, tf.uint64),
            alg=tf.random.Algorithm.PHILOX.value,
            dtype=dtype,
        )
        return convert(_within_bounds(draw, shape))

    if first is None:
        return philox(shape)
    if static.rank and math.prod(n or 1 for n in static[1:]) % per_block == 0:
        return philox(shape, first // per_block)
    size = tf.reduce_prod(tf.cast(shape, tf.int32), keepdims=True)
    words = philox(size + per_block, first // per_block)
    skipped = tf.cast(first % per_block, tf.int32)
    words = tf.reshape(tf.slice(words, [skipped], size), shape)
    words.set_shape(static)
    return words


def _float_dtypes(dtype: Any) -> tuple[Any, Any]:
    """The dtype of a result, and the one in which to compute it."""
    dtype = tf.as_dtype(standardize_dtype(dtype))
    if dtype not in _MANTISSA:
        raise ValueError(
            "Argument `dtype` must be float16, bfloat16, float32 or float64. "
            f"Received: dtype={dtype.name}"
        )
    return dtype, tf.float64 if dtype == tf.float64 else tf.float32


def _as(value: Any, dtype: Any) -> Any:
    return tf.cast(tf.convert_to_tensor(value, dtype_hint=dtype), dtype)


def _whole_numbers(shape: Any, seed: Any, dtype: Any, rule: Any = None) -> Any:
    """As many random bits as the mantissa of `dtype` has, as exact floats."""
    dtype, wide = _float_dtypes(dtype)
    unsigned = tf.uint64 if wide == tf.float64 else tf.uint32
    words = _words(shape, seed, unsigned, rule)
    spare = 8 * unsigned.size - _MANTISSA[dtype]
    return tf.cast(tf.bitwise.right_shift(words, spare), wide)


# The distributions.


def uniform(shape: Any, minval: Any, maxval: Any, dtype: Any, seed: Any) -> Any:
    if tf.as_dtype(standardize_dtype(dtype)).is_integer:
        minval, maxval = tf.cast(minval, dtype), tf.cast(maxval, dtype)
        return randint(shape, minval, maxval, dtype, seed)
    dtype, wide = _float_dtypes(dtype)
    low, high = _as(minval, wide), _as(1 if maxval is None else maxval, wide)
    step = (high - low) * 2.0 ** -_MANTISSA[dtype]
    return tf.cast(_whole_numbers(shape, seed, dtype) * step + low, dtype)


def normal(
    shape: Any,
    mean: Any,
    stddev: Any,
    dtype: Any,
    seed: Any,
    truncated: bool = False,
) -> Any:
    dtype, wide = _float_dtypes(dtype)
    # Midpoints in (-1, 1) that are exact, also as `x / 2 + 1 / 2`. In the
    # tails, `erfinv` would magnify a rounding error a million times.
    half_step = 2.0 ** -_MANTISSA[wide]
    x = _whole_numbers(shape, seed, wide) * (2 * half_step) + (half_step - 1)
    if truncated:
        x *= math.erf(math.sqrt(2))  # At two standard deviations.
    x = tf.math.erfinv(x) * (_as(stddev, wide) * math.sqrt(2))
    if not isinstance(mean, numbers.Real) or mean != 0:
        x += _as(mean, wide)
    return tf.cast(x, dtype)


def randint(shape: Any, minval: Any, maxval: Any, dtype: Any, seed: Any) -> Any:
    narrow = tf.int32 if standardize_dtype(dtype) == "int32" else tf.int64
    low, high = (
        tf.cast(tf.ensure_shape(tf.convert_to_tensor(x, narrow), []), tf.int64)
        for x in (minval, maxval)
    )
    words = _words(shape, seed, tf.uint64)
    if not _in_xla():  # XLA drops an assertion, and logs that it does.
        tf.debugging.Assert(
            (low < high) | (tf.size(words, tf.int64) == 0),
            ["Need minval < maxval. Received:", low, high],
        )
    span = tf.bitcast(tf.where(low < high, high - low, 1), tf.uint64)
    return tf.cast(tf.bitcast(words % span, tf.int64) + low, dtype)


def categorical(logits: Any, num_samples: Any, dtype: Any, seed: Any) -> Any:
    # In float64, the modes' rounding is too fine to choose another class.
    scores = tf.ensure_shape(_as(logits, tf.float64), [None, None])
    scores = tf.where(tf.math.is_finite(scores), scores, scores.dtype.min)
    sums = tf.cumsum(tf.nn.softmax(scores), axis=1)
    shape = [tf.shape(scores)[0], num_samples]
    rule = functools.partial(seeds.noise_is_per_example, logits)
    points = _whole_numbers(shape, seed, tf.float64, rule) * 2.0**-52
    classes = tf.searchsorted(sums, points * sums[:, -1:], side="right")
    classes.set_shape(points.shape)
    return tf.cast(classes, dtype)


def dropout(inputs: Any, rate: Any, noise_shape: Any, seed: Any) -> Any:
    x = tf.convert_to_tensor(inputs)
    if not x.dtype.is_floating:
        raise ValueError(
            "Argument `inputs` must be a floating point tensor. "
            f"Received: inputs.dtype={x.dtype.name}"
        )
    if tf.is_tensor(rate):
        rate = tf.ensure_shape(_as(rate, tf.float64), [])
        limit = tf.clip_by_value(rate * 2.0**32, 0, 2**32 - 1)
        limit, scale = tf.cast(limit, tf.uint32), 1 / (1 - rate)
    elif isinstance(rate, numbers.Real) and 0 <= float(rate) < 1:
        limit = tf.constant(int(float(rate) * 2**32), tf.uint32)
        scale = 1 / (1 - float(rate))
    else:
        raise ValueError(
            "Argument `rate` must be a scalar tensor or a number in [0, 1). "
            f"Received: rate={rate}"
        )
    if noise_shape is None:
        shape = x.shape.as_list() if tf.executing_eagerly() else tf.shape(x)
    else:
        own = tf.shape(x)
        shape = [own[i] if n is None else n for i, n in enumerate(noise_shape)]

    def rule() -> bool:
        # On a replica with one row, this layer's `noise_shape` starts with 1.
        spatial = "BaseSpatialDropout" in _keras_layers()
        return seeds.noise_is_per_example(
            inputs, None if spatial else noise_shape
        )

    keep = _words(shape, seed, tf.uint32, rule, lambda words: words >= limit)
    outputs = tf.where(keep, x * _as(scale, x.dtype), tf.zeros((), x.dtype))
    outputs.set_shape(x.shape)
    return outputs


def shuffle(x: Any, axis: int, seed: Any) -> Any:
    shape = [tf.shape(x)[axis]]

    def rule() -> bool:
        rank = tf.convert_to_tensor(x).shape.rank
        mixes = (
            axis in (0, -(rank or 0))
            and seeds.noise_is_per_example(x)
            and _has_example_rows(shape)
        )
        if mixes and not _warn_of_mixing():
            _warn(
                "`keras.random.shuffle` moves rows only within one replica, "
                "so its order differs from one device's. Shuffle in the "
                "`tf.data` pipeline."
            )
        return mixes

    # Keys of 52 bits are not equal, so it is no matter how a sort breaks ties.
    keys = _whole_numbers(shape, seed, tf.float64, rule)
    return tf.gather(x, tf.argsort(keys), axis=axis)
