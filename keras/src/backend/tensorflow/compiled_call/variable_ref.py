"""A hashable reference to a Keras variable."""

from typing import Any

from keras.src.backend.tensorflow import internals
from keras.src.backend.tensorflow.compiled_call import tracing

_FEATURE = internals.Feature("lead a `ref()` back to its variable", "Reference")
_Base: Any = internals.Reference if _FEATURE.is_on else object


def reference(variable: Any) -> Any:
    if _FEATURE.check():
        return VariableReference(variable)
    return tracing.initialized(variable).ref()


class VariableReference(_Base):
    """Equals the reference to the `tf.Variable` within.

    That is the one that a tape lists, and that a `tf.function` is given.
    """

    def __init__(self, variable: Any) -> None:
        super().__init__(tracing.initialized(variable))
        self._variable = variable

    def deref(self) -> Any:
        return self._variable
