"""A hashable reference to a Keras variable."""

from typing import Any

from tensorflow.python.util.object_identity import Reference

from keras.src.backend.tensorflow.compiled_call import tracing


class VariableReference(Reference):
    """Equals the reference to the `tf.Variable` within.

    That is the one that a tape lists, and that a `tf.function` is given.
    """

    def __init__(self, variable: Any) -> None:
        super().__init__(tracing.initialized(variable))
        self._variable = variable

    def deref(self) -> Any:
        return self._variable
