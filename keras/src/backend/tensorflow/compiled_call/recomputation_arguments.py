"""Takes a call's arguments apart, and puts them together with new leaves.

`tf.nest` raises for containers that an argument may well be, such as a
`MappingProxyType` or a dict whose keys cannot be sorted.
"""

from __future__ import annotations

import itertools
import types
from typing import Any
from typing import Callable
from typing import Iterable
from typing import NamedTuple

import tensorflow as tf


class Parts(NamedTuple):
    """A value as it was when it was taken apart."""

    leaves: list[Any]
    build: Callable[[list[Any]], Any]


def joined(parts: Iterable[Parts], make: Callable[[Any], Any]) -> Parts:
    """The container that `make` makes from an iterable of these values."""
    kept = list(parts)

    def build(leaves: list[Any]) -> Any:
        new = iter(leaves)
        return make(
            part.build(list(itertools.islice(new, len(part.leaves))))
            for part in kept
        )

    return Parts([leaf for part in kept for leaf in part.leaves], build)


def take_apart(x: Any) -> Parts:
    """A container that cannot be made again counts as one leaf."""
    try:
        leaves = tf.nest.flatten(x)
        # A copy, since a function may change a list that it is given.
        copy = tf.nest.pack_sequence_as(x, leaves)
        return Parts(leaves, lambda new: tf.nest.pack_sequence_as(copy, new))
    except RecursionError:
        pass  # It contains itself.
    except Exception:  # noqa: BLE001 - its constructor may be a user's.
        kind: Any = type(x)
        if kind in (list, tuple):
            return joined(map(take_apart, x), kind)
        if kind in (dict, types.MappingProxyType):
            keys, values = list(x), map(take_apart, x.values())
            return joined(values, lambda new: kind(dict(zip(keys, new))))
    return Parts([x], lambda new: new[0])


def hides_tensors(leaf: Any) -> bool:
    """Whether `leaf` is such a container, and may have a tensor in it."""
    if not tf.nest.is_nested(leaf):
        return False
    try:
        return any(map(tf.is_tensor, tf.nest.flatten(leaf)))
    except (RecursionError, TypeError):
        return True
