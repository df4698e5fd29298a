"""The values that TensorFlow knows while it traces a function."""

from __future__ import annotations

from typing import Any

import tensorflow as tf


def resolve(x: Any) -> Any:
    """Returns a tensor's NumPy value if it is known, else a plain tensor."""
    value = tf.get_static_value(x)
    if value is None:
        x = tf.convert_to_tensor(x)  # Reads a variable.
        value = tf.get_static_value(x)
    return x if value is None else value
