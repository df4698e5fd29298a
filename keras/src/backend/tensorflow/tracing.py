"""The graph in which Keras infers shapes."""

import functools
from typing import Any

import tensorflow as tf
from tensorflow.python.ops import control_flow_ops


class _ShapeInferenceContext(control_flow_ops.XLAControlFlowContext):
    """Gives the `tf.function`s traced under it a cache key of their own.

    This is the one part of that key which a graph can set, and which reaches
    into nested and `jit_compile=True` functions. TensorFlow's own use of it is
    to trace once per TPU computation. It compiles nothing.
    """

    def RequiresUniqueFunctionRetracing(self) -> bool:
        return True


@functools.lru_cache(maxsize=None)
def _context() -> _ShapeInferenceContext:
    # The key is the context's `id`. This one lives on, so no other can take it.
    with tf.Graph().as_default():
        return _ShapeInferenceContext()


def scratch_graph(name: str) -> Any:
    """Returns a graph whose `tf.function` traces no real call will reuse.

    During shape inference, a variable without a value is replaced by its
    initializer's output and assignments are dropped. A real call that found
    such a trace in the cache would ignore the weights.
    """
    graph = tf.__internal__.FuncGraph(name)
    graph._set_control_flow_context(_context())
    return graph
