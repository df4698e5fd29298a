"""Strategies over logical CPUs, which all tests of a process share."""

import functools
import unittest
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context

from keras.src import backend
from keras.src.backend.common import global_state


def split_cpu(count: int = 4) -> None:
    """Makes logical CPUs, or skips on another backend.

    Call it in `setUpModule`. TensorFlow's devices are fixed by the first op, so
    if earlier tests have left too few, this starts a new eager context.
    """
    if backend.backend() != "tensorflow":
        raise unittest.SkipTest("This needs the TensorFlow backend.")
    cpu = tf.config.list_physical_devices("CPU")[0]
    if len(tf.config.get_logical_device_configuration(cpu) or ()) >= count:
        return
    devices = [tf.config.LogicalDeviceConfiguration()] * count
    try:
        tf.config.set_logical_device_configuration(cpu, devices)
    except RuntimeError:
        # Keras's global state can hold variables of the old context.
        global_state.clear_session(free_memory=False)
        context._reset_context()
        tf.config.set_logical_device_configuration(cpu, devices)


def mirrored(replicas: int) -> Any:
    """A `MirroredStrategy` over that many logical CPUs."""
    split_cpu()
    return _mirrored(replicas, context.context())


@functools.lru_cache(maxsize=None)
def _mirrored(replicas: int, eager_context: Any) -> Any:
    """A strategy serves only in the context in which it was made."""
    cls = tf.distribute.MirroredStrategy
    if _strategies_share_keys():
        members = {"_collective_key_base": 1000 * replicas}
        cls = type(cls.__name__, (cls,), members)
    return cls([f"CPU:{i}" for i in range(replicas)])


def _strategies_share_keys() -> bool:
    """Whether the collectives of two strategies clash in this TensorFlow."""
    first, second = (
        tf.distribute.MirroredStrategy(["CPU:0"]).extended._collective_keys
        for _ in range(2)
    )
    return first._group_key == second._group_key
