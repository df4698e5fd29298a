"""Strategies over logical CPUs, which all tests of a process share."""

import functools
import unittest
from typing import Any

import tensorflow as tf


def split_cpu(count: int = 4) -> None:
    """Makes logical CPUs, or skips. Call it in `setUpModule`."""
    cpu = tf.config.list_physical_devices("CPU")[0]
    if tf.config.get_logical_device_configuration(cpu) is None:
        try:
            tf.config.set_logical_device_configuration(
                cpu, [tf.config.LogicalDeviceConfiguration()] * count
            )
        except RuntimeError:
            raise unittest.SkipTest(
                "An op has run before the CPU was split. Run this file alone."
            ) from None


class _MirroredStrategy(tf.distribute.MirroredStrategy):
    # Keeps its collectives apart from those of other strategies in the process.
    _collective_key_base = 1000


@functools.lru_cache(maxsize=None)
def mirrored(replicas: int) -> Any:
    """A `MirroredStrategy` over that many logical CPUs."""
    split_cpu()
    # A process can hold collective groups of one size only.
    ops = None if replicas == 2 else tf.distribute.ReductionToOneDevice()
    devices = [f"CPU:{i}" for i in range(replicas)]
    return _MirroredStrategy(devices, cross_device_ops=ops)
