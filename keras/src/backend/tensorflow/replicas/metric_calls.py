"""Tells whether a loss is being computed for a metric.

The answer comes from the call stack. A scope would have to be opened around
every `update_state`, which users both override and call themselves, and a
wrapper there would come between their code and AutoGraph.
"""

import inspect
import warnings

from keras.src.metrics.metric import Metric

# AutoGraph puts a prefix before these names.
_METRIC_METHODS = ("update_state", "result")
_TRACER = "tensorflow.python.eager.polymorphic_function.tracing_compilation"


def in_metric() -> bool:
    """Whether the caller runs for a metric, and for nothing else.

    The trace of a `tf.function` that a metric calls can later be reused for
    training, so it does not count, and the user is warned.
    """
    in_shared_trace = False
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__") == _TRACER:
            in_shared_trace = True
        elif frame.f_code.co_name.endswith(_METRIC_METHODS):
            metric = frame.f_locals.get("self")
            if isinstance(metric, Metric):
                if in_shared_trace:
                    _warn(metric)
                return not in_shared_trace
        frame = frame.f_back
    return False


def _warn(metric: Metric) -> None:
    warnings.warn(
        f"The metric '{metric.name}' calls a `Loss` inside a `tf.function`, "
        "where it is divided by the number of replicas as it is for training. "
        "Remove that `tf.function`, or give the loss `reduction=None`.",
        stacklevel=2,
    )
