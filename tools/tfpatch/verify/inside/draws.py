"""Replaces what TensorFlow's random ops draw in a step by values that all arms share.

A value is a hash of the step, of the place in the code, and of its position in the draw that one
device would make. So rows differ from each other, as they do in training.
"""

import functools
import inspect
import re
import traceback
import zlib
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.ops import (
    gen_random_ops,
    gen_stateless_random_ops,
    gen_stateless_random_ops_v2,
)

from tfpatch.verify.inside import replicas
from tfpatch.verify.inside.state import ARM, FACTS, PLAN
from tfpatch.verify.inside.taps import calling
from tfpatch.verify.wrapping import wrap

_DRAW = re.compile(
    r"[a-z_]*(uniform|uniform_int|normal|gamma|poisson|binomial|multinomial|shuffle)(_v\d)?"
)
_KEEPS_UNITS = 31 / 32  # Above any dropout rate in use, and below 1 in every dtype.
_WORD = 2**32 - 1


@functools.cache
def step() -> replicas.Local:
    return replicas.Local(tf.zeros([], tf.int64))


def _is_replaced() -> bool:
    """A loop's eager draws outside layers stay: they are seeded, and alike in every arm."""
    compilable = replicas.in_run() or calling.stack or not tf.executing_eagerly()
    return bool(replicas.in_training() and compilable)


def _positions(like: Any, site: str) -> Any:
    size = tf.size(like, tf.int64)
    positions = tf.range(size)
    if not (replicas.in_run() and like.shape.rank):
        return positions
    before, rows, total = tf.unstack(replicas.place().read(), 3)
    length, lengths = tf.shape(like, tf.int64)[0], FACTS["drawn"].setdefault(site, [])
    lengths += {like.shape[0]} - {*lengths}
    if ARM.count > 1:  # A draw is per example if it has shrunk as the batch has.
        whole = PLAN.drawn.get(site, [None])
        shrunk = None in whole or tf.reduce_any(length * total == rows * whole)
        positions += tf.cast(shrunk, tf.int64) * (before * size // tf.maximum(rows, 1))
    if any("dropout" in frame.f_code.co_name for frame, _ in traceback.walk_stack(None)):
        # Rows such as real and generated images, joined, have another order on replicas.
        in_row = positions % tf.maximum(size // tf.maximum(length, 1), 1)
        return tf.where(tf.equal(length, rows), positions, in_row)
    return positions


def _uniform(like: Any, site: str) -> Any:
    """Values between 0 and 1, without those two, in the shape of `like`."""
    if PLAN.constant_draws:
        return tf.zeros_like(like, tf.float32) + _KEEPS_UNITS
    word = (_positions(like, site) + int(site) + step().read() * 0x9E3779B1) & _WORD
    for _ in range(2):
        word = ((word ^ tf.bitwise.right_shift(word, 16)) * 0x45D9F3B) & _WORD
    bits = 7 if like.dtype.size == 2 else 22  # Few enough to be exact in that dtype.
    values = (tf.cast(tf.bitwise.right_shift(word, 32 - bits), tf.float32) + 0.5) / 2**bits
    return tf.ensure_shape(tf.reshape(values, tf.shape(like)), like.shape)


def _values(name: str, drawn: Any, given: dict[str, Any], site: str) -> Any:
    """Roughly of the op's distribution, from arithmetic that rounds alike under XLA."""
    if "shuffle" in name:
        return given["value"]
    uniform = _uniform(drawn, site)
    if "multinomial" in name:
        bounds = tf.cumsum(tf.nn.softmax(tf.cast(given["logits"], tf.float32)), 1)[:, None, :-1]
        return tf.reduce_sum(tf.cast(bounds < uniform[..., None], tf.int32), 2)
    if "uniform_int" in name:
        low, high = (tf.cast(given[end], tf.float64) for end in ("minval", "maxval"))
        return tf.floor(low + tf.cast(uniform, tf.float64) * (high - low))
    if "truncated" in name:
        return 3 * uniform - 1.5
    if "normal" in name:
        return 0.55 * tf.math.log(uniform / (1 - uniform))
    if "poisson" in name or "binomial" in name:
        return tf.floor(2 * uniform)
    return -tf.math.log(uniform) if "gamma" in name else uniform


def _draw(name: str, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    drawn = original(*args, **kwargs)
    if not _is_replaced():
        return drawn
    who = calling.stack[-1].name if calling.stack else "train_step"
    FACTS["draws"]["alike" if name == "invariant" else "replaced"][who] = None
    if name == "invariant":
        return drawn
    given = dict(zip(inspect.signature(original).parameters, args, strict=False)) | kwargs
    site = str(zlib.crc32(ascii([who, replicas.line(), "normal" in name]).encode()))
    return tf.cast(_values(name, drawn, given, site), drawn.dtype)


@functools.cache
def install() -> None:
    step()
    FACTS.update(draws={"alike": {}, "replaced": {}}, drawn={})
    # The op behind KERAS_INVARIANT_RANDOM. Plain bits are the same under XLA.
    wrap(tf.raw_ops, "StatelessRandomUniformFullIntV2", functools.partial(_draw, "invariant"))
    for module in (gen_random_ops, gen_stateless_random_ops, gen_stateless_random_ops_v2):
        for name in filter(_DRAW.fullmatch, dir(module)):
            wrap(module, name, functools.partial(_draw, name))
    # Else an arm that traces a draw would shift the seeds of the eager draws after it.
    wrap(context, "internal_operation_seed", lambda seed: 1 if _is_replaced() else seed())
