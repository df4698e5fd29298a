"""What an arm changes around the script: its devices, its strategy, and `fit`."""

import functools
import json
import os
import sys
from typing import Any

import tensorflow as tf

from tfpatch.verify import places
from tfpatch.verify.inside.state import ARM, CLUSTER, FACTS, finish
from tfpatch.verify.wrapping import wrap

_DEVICE_SETTINGS = """set_logical_device_configuration set_visible_devices
    experimental.set_virtual_device_configuration experimental.set_visible_devices
    experimental.set_memory_growth threading.set_inter_op_parallelism_threads
    threading.set_intra_op_parallelism_threads"""


class StandIn:
    """Any strategy that the script makes. All arms have to build one program, so until `fit`
    it counts one replica: scripts scale their batch size and learning rate by that count."""

    __class__ = property(lambda self: self._kind)

    def __init__(self, strategy: Any, kind: type = tf.distribute.Strategy) -> None:
        self._strategy, self._kind = strategy, kind
        self.cluster_resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()

    def __getattr__(self, name: str) -> Any:
        FACTS["scoped"] |= name == "scope"
        if name == "num_replicas_in_sync" and not (FACTS["fitting"] or ARM.true_count):
            FACTS["counted"] = True
            return 1
        return getattr(self._strategy, name)


def _make_strategy() -> Any:
    gpus = tf.config.list_physical_devices("GPU")
    used = gpus[: ARM.replicas] if len(gpus) >= ARM.replicas else []
    FACTS.update(gpus=len(gpus), device="GPU" if used else "CPU")
    tf.config.set_visible_devices(used, "GPU")
    tf.config.experimental.enable_tensor_float_32_execution(False)
    if ARM.workers > 1:
        resolvers = tf.distribute.cluster_resolver
        cluster, index = tf.train.ClusterSpec(CLUSTER["cluster"]), CLUSTER["task"]["index"]
        resolver = resolvers.SimpleClusterResolver(
            cluster, "", "worker", index, num_accelerators={"GPU": len(used)}, rpc_layer="grpc"
        )
        return tf.distribute.MultiWorkerMirroredStrategy(resolver)
    if ARM.replicas == 1:
        return tf.distribute.get_strategy()
    if not used:
        parts = [tf.config.LogicalDeviceConfiguration()] * ARM.replicas
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)
    return tf.distribute.MirroredStrategy([f"{FACTS['device']}:{i}" for i in range(ARM.replicas)])


@functools.cache
def strategy() -> Any:
    """Makes the arm's strategy, and keeps the script from choosing other devices."""
    sys.excepthook = lambda _, error, __: finish(error=places.failure(error))
    tf.distribute.get_strategy()  # The default one is made on demand.
    made = _make_strategy()
    alone = {"worker": CLUSTER["cluster"]["worker"][:1]}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": alone, "task": {"type": "worker", "index": 0}})
    tf.distribute.Strategy.__new__ = lambda kind, *_, **__: StandIn(made, kind)
    for setting in _DEVICE_SETTINGS.split():
        *path, name = setting.split(".")
        setattr(functools.reduce(getattr, path, tf.config), name, lambda *_, **__: None)

    def current(get: Any) -> Any:
        asked_by_script = places.is_users(sys._getframe(2).f_code.co_filename)
        return StandIn(made) if asked_by_script and not FACTS["fitting"] else get()

    wrap(tf.distribute, "get_strategy", current)
    if not ARM.xla:
        wrap(tf, "function", lambda function, *a, jit_compile=None, **k: function(*a, **k))
    if ARM.replicas * ARM.workers > 1 and not ARM.scoped:
        enter = functools.partial(tf.distribute.experimental_set_strategy, made)
        wrap(tf.compat.v1, "reset_default_graph", lambda reset: reset() or enter())  # Keras's too.
        enter()
    return made
