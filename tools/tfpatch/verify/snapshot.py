"""Puts every variable of this process back, whoever holds it."""

import contextlib
import gc
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_callbacks
from tensorflow.python.ops.resource_variable_ops import BaseResourceVariable


@contextlib.contextmanager
def each_op(callback: Callable[[str, Any, Any, Any], None]) -> Iterator[None]:
    """Calls `callback(type, inputs, attributes, outputs)` after each op is run or traced."""

    def call(kind: Any, inputs: Any, attributes: Any, outputs: Any, *_: Any, **__: Any) -> None:
        callback(tf.compat.as_str(kind), inputs, attributes, outputs)

    op_callbacks.add_op_callback(call)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(call)


def variables() -> list[Any]:
    found = [each for each in gc.get_objects() if BaseResourceVariable in type(each).__mro__]
    return [v for v in found if hasattr(vars(v).get("_handle"), "numpy") and v.is_initialized()]


class Snapshot:
    """The values are shared with the variables until those are written to."""

    def __init__(self) -> None:
        self.values = {id(v.handle): (v.handle, v.read_value()) for v in variables()}

    def noting_new_variables(self) -> contextlib.AbstractContextManager[None]:
        def note(kind: str, inputs: Any, *_: Any) -> None:
            if kind == "AssignVariableOp" and hasattr(inputs[0], "numpy"):
                self.values.setdefault(id(inputs[0]), (inputs[0], inputs[1]))

        return each_op(note)

    def restore(self) -> None:
        for handle, value in self.values.values():
            tf.raw_ops.AssignVariableOp(resource=handle, value=value)
