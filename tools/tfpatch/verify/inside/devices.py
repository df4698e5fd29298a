"""The arm's devices and strategy. GPUs are the script's choice, with its settings of memory."""

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context

from tfpatch.verify.inside.state import ARM, CLUSTER, FACTS, PLAN, WORKER
from tfpatch.verify.wrapping import wrap

_SETTINGS = """set_logical_device_configuration set_visible_devices
    experimental.set_virtual_device_configuration experimental.set_visible_devices
    experimental.set_memory_growth threading.set_inter_op_parallelism_threads
    threading.set_intra_op_parallelism_threads"""
_named: list[str] = []  # The devices that the script has given its strategy.


def note_named(devices: Sequence[Any]) -> None:
    _named[:] = [getattr(device, "name", device) for device in devices]


def _scripts_gpus() -> list[dict[str, Any]]:
    config = context.context()
    physical, visible = config.list_physical_devices("GPU"), config.get_visible_devices("GPU")
    if _named:
        specs = map(tf.DeviceSpec.from_string, _named)
        indices = {spec.device_index or 0 for spec in specs if spec.device_type == "GPU"}
        visible = [gpu for index, gpu in enumerate(visible) if index in indices]
    return [
        {
            "index": physical.index(gpu),
            "growth": bool(config.get_memory_growth(gpu)),
            "limit": (parts := config.get_logical_device_configuration(gpu))
            and parts[0].memory_limit,
        }
        for gpu in visible
    ]


def _take(gpus: list[dict[str, Any]]) -> None:
    """Takes the arm's share of them, or none if another arm would find too few."""
    config = context.context()
    physical = config.list_physical_devices("GPU")
    used = gpus[WORKER * ARM.replicas :][: ARM.replicas] if len(gpus) >= PLAN.devices else []
    FACTS.update(gpus=gpus, device="GPU" if used else "CPU")
    config.set_visible_devices([physical[gpu["index"]] for gpu in used], "GPU")
    for gpu in used:
        if gpu["limit"]:
            part = tf.config.LogicalDeviceConfiguration(gpu["limit"])
            config.set_logical_device_configuration(physical[gpu["index"]], [part])
        elif gpu["growth"]:
            config.set_memory_growth(physical[gpu["index"]], True)


def _learn_from_script() -> None:
    """Lets the script set up the GPUs, and looks at them when TensorFlow first needs a device."""

    def initialize(original: Any) -> None:
        del context.context().ensure_initialized
        _take(_scripts_gpus())
        original()

    wrap(context.context(), "ensure_initialized", initialize)


def _setting(original: Any, /, *args: Any, **kwargs: Any) -> None:
    device = next(iter([*args, *kwargs.values()]))
    about_gpus = "visible" in original.__name__ or getattr(device, "device_type", "") == "GPU"
    if PLAN.gpus is None and about_gpus:
        original(*args, **kwargs)


@functools.cache
def strategy() -> Any:
    """Makes the arm's strategy, and keeps the script from changing its devices."""
    tf.config.experimental.enable_tensor_float_32_execution(False)
    if PLAN.gpus is None:
        _learn_from_script()
    else:
        _take(PLAN.gpus)
    for setting in _SETTINGS.split():
        *path, name = setting.split(".")
        wrap(functools.reduce(getattr, path, tf.config), name, _setting)
    default = tf.distribute.get_strategy()  # It is made on demand.
    if ARM.workers > 1:
        gpus = {"GPU": int(FACTS["device"] == "GPU")}
        cluster = tf.train.ClusterSpec(CLUSTER["cluster"])
        resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
            cluster, "", "worker", WORKER, num_accelerators=gpus, rpc_layer="grpc"
        )
        return tf.distribute.MultiWorkerMirroredStrategy(resolver)
    if ARM.replicas == 1:
        return default
    if FACTS["device"] == "CPU":
        parts = [tf.config.LogicalDeviceConfiguration()] * ARM.replicas
        cpu = tf.config.list_physical_devices("CPU")[0]
        context.context().set_logical_device_configuration(cpu, parts)
    return tf.distribute.MirroredStrategy([f"{FACTS['device']}:{i}" for i in range(ARM.replicas)])
