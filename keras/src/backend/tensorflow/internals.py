"""The private names of TensorFlow that Keras uses, each found on first use.

Any release of TensorFlow can rename one, which must not break `import keras`.
Such a name is `MISSING` here, and the `Feature` that needs it stays off.
"""

from __future__ import annotations

import importlib
import operator
import threading
import warnings
from typing import Any

import tensorflow as tf

_FUNCTIONS = "python.eager.polymorphic_function"
_LIB = "python.distribute.distribute_lib"
_VARIABLES = "python.ops.resource_variable_ops"
# Each name's module below `tensorflow`, and its path in that module.
NAMES = {
    "AutoGraphContext": "python.autograph.core.ag_ctx:ControlStatusCtx",
    "AutoGraphStatus": "python.autograph.core.ag_ctx:Status",
    "BaseResourceVariable": f"{_VARIABLES}:BaseResourceVariable",
    "Bind": "python.ops.custom_gradient:Bind",
    "CrossReplicaMode": f"{_LIB}:_CrossReplicaThreadMode",
    "DistributedVariable": "python.distribute.values:DistributedVariable",
    "FunctionCaptures": "core.function.capture.capture_container:"
    "FunctionCaptures",
    "PlaceholderContext": "core.function.trace_type:InternalPlaceholderContext",
    "Reference": "python.util.object_identity:Reference",
    "ReplicaThread": "python.distribute.mirrored_run:_MirroredReplicaThread",
    "ResourceVariable": f"{_VARIABLES}:ResourceVariable",
    "SyncOnReadVariable": "python.distribute.values:SyncOnReadVariable",
    "UpdateContext": f"{_LIB}:UpdateContext",
    "after_trace": f"{_FUNCTIONS}.transform:CONCRETE_FUNCTION_CALLBACKS",
    "call_code": f"{_FUNCTIONS}.polymorphic_function:Function._call.__code__",
    "could_record": "python.eager.record:could_possibly_record",
    "custom_gradient": "python.ops:custom_gradient",
    "default_strategy": f"{_LIB}:_get_default_strategy",
    "define_code": f"{_FUNCTIONS}.tracing_compilation:"
    "_maybe_define_function.__code__",
    "dispatch_code": f"{_FUNCTIONS}.tracing_compilation:call_function.__code__",
    "graph_stack": "python.framework.ops:_default_graph_stack",
    "pop_mode": f"{_LIB}:_pop_per_thread_mode",
    "push_mode": f"{_LIB}:_push_per_thread_mode",
    "read_only_inputs": "python.framework.auto_control_deps_utils:"
    "get_read_only_resource_input_indices_graph",
    "should_record": "python.eager.record:should_record_backprop",
    "variable_accessed": f"{_VARIABLES}:variable_accessed",
}


class _Missing:
    stack = ()  # As a `graph_stack`, it says that nothing is being traced.


MISSING = _Missing()


def __getattr__(name: str) -> Any:
    if name not in NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, _, path = NAMES[name].partition(":")
    try:
        found = importlib.import_module(f"tensorflow.{module}")
        return globals().setdefault(name, operator.attrgetter(path)(found))
    except (ImportError, AttributeError):
        return MISSING


class Feature:
    """Something that Keras `does`, and the `NAMES` that it needs for that."""

    def __init__(self, does: str, *names: str) -> None:
        self._does = does
        self._lacks = [NAMES[n] for n in names if __getattr__(n) is MISSING]
        self.is_on = not self._lacks
        # Hot paths test `.stack`, and so pass over a feature that is off.
        self.graphs = __getattr__("graph_stack") if self.is_on else MISSING

    def check(self) -> bool:
        """Returns `is_on`. Call it where a program needs the feature."""
        if not self.is_on:
            self.warn(self._lacks[0])
        return self.is_on

    def warn(self, name: str) -> None:
        warnings.warn(
            f"Keras cannot {self._does}, because TensorFlow {tf.__version__} "
            f"has no `{name}`. Install a release that it was tested with.",
            stacklevel=3,
        )

    def after_each_trace(self, callback: Any) -> None:
        if self.is_on:
            __getattr__("after_trace").append(callback)


def replica_thread(feature: Feature) -> Any:
    """This thread, if it runs a replica. It has a `graph` and `replica_id`."""
    thread = threading.current_thread()
    kind = feature.check() and __getattr__("ReplicaThread")
    if not (kind and isinstance(thread, kind)):
        return None
    for name in ("graph", "replica_id"):
        if not hasattr(thread, name):
            feature.warn(f"{NAMES['ReplicaThread']}.{name}")
            return None
    return thread


def replica_count(strategy: Any) -> int:
    """The strategy's number of replicas, read without a trace noting it."""
    # Reading the public property can mark the function being traced as having
    # scaled something by it, and most layers do not.
    count = getattr(strategy.extended, "_num_replicas_in_sync", None)
    return count or strategy.num_replicas_in_sync
