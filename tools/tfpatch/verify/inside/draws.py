"""Replaces what TensorFlow's random ops draw by constants, which all arms share."""

import functools
import re
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.ops import (
    gen_random_ops,
    gen_stateless_random_ops,
    gen_stateless_random_ops_v2,
)

from tfpatch.verify.wrapping import wrap

_DRAW = re.compile(
    r"[a-z_]*(uniform|_int|normal|gamma|poisson|binomial|multinomial|shuffle)(_v\d)?"
)
_KEEPS_UNITS = 31 / 32  # Above any dropout rate in use, and below 1 in every dtype.


def neutralise(keras: Any, note: Callable[[str], None]) -> None:
    """Calls `note` with "alike" for a draw that is left as it is, or with "neutralised"."""
    making_weight = [False]

    def add_weight(original: Any, *args: Any, **kwargs: Any) -> Any:
        making_weight.append(True)
        try:
            return original(*args, **kwargs)
        finally:
            making_weight.pop()

    def draw(name: str, original: Any, *args: Any, **kwargs: Any) -> Any:
        drawn = original(*args, **kwargs)
        if making_weight[-1] or "full_int" in name:  # Plain bits are the same under XLA.
            return drawn
        if name == "invariant":  # The op behind KERAS_INVARIANT_RANDOM.
            note("alike")
            return drawn
        note("neutralised")
        if "shuffle" in name:
            return tf.convert_to_tensor(args[0] if args else kwargs["value"])
        value = _KEEPS_UNITS if "uniform" in name else 0.5
        if "uniform_int" in name:
            value = kwargs["minval"] if "minval" in kwargs else args[-2]
        return tf.zeros_like(drawn) + tf.cast(value, drawn.dtype)

    wrap(keras.layers.Layer, "add_weight", add_weight)
    wrap(tf.raw_ops, "StatelessRandomUniformFullIntV2", functools.partial(draw, "invariant"))
    for module in (gen_random_ops, gen_stateless_random_ops, gen_stateless_random_ops_v2):
        for name in filter(_DRAW.fullmatch, dir(module)):
            wrap(module, name, functools.partial(draw, name))
