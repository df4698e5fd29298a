"""Goes on without XLA where `jit_compile="auto"` chose it and it fails.

XLA compiles a whole step before it runs any of it, so a step that does not
compile has changed nothing. Its batch is kept, and given to the same step
without XLA. A step that XLA would compile anew for each batch runs once, and
the next ones go without. Workers need no agreement: under a `tf.distribute`
strategy, `"auto"` never chooses XLA.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
import warnings
from typing import Any
from typing import Callable
from typing import Iterator

import tensorflow as tf

from keras.src.version import __version__

try:
    from tensorflow.python.framework.xla_lowering import recompiled_ops
except ImportError:  # This TensorFlow does not compile such ops at all.

    @contextlib.contextmanager
    def recompiled_ops() -> Iterator[list[str]]:
        yield []


# Before 3.16 a graph calls even a single step, which sees the dataset's shapes.
_CALLS_EAGERLY = tuple(map(int, __version__.split(".")[:2])) >= (3, 16)
# Not the others, such as a lack of memory, which can end a step half way.
_COMPILE_ERRORS = (
    tf.errors.InvalidArgumentError,
    tf.errors.NotFoundError,
    tf.errors.UnimplementedError,
)
# An internal error can too, so it counts only if it names a compiler's file.
_FAILED_CHECK = re.compile(
    r"RET_CHECK failure \(\S*"
    r"(/tf2xla/|/hlo/|/dynamic_dimension_inference|/dynamic_padder)"
)
# How an error names its op, from the most to the least exact.
_OP_NAMES = (
    r"No registered '(\w+)' OpKernel",
    r"with op (\w+) must be a compile-time constant",
    r"\{\{node ([^}]+)\}\}",
    r"Detected at node '?([^\s']+)",
)


def for_steps(make: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates the method that makes a training or test function."""

    @functools.wraps(make)
    def wrapper(model: Any, *args: Any, **kwargs: Any) -> Any:
        remake = functools.partial(make, model, *args, **kwargs)
        return _Steps(model, remake(), remake) if _applies(model) else remake()

    return wrapper


def for_predictions(make: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates the method that sets `predict_function`."""

    @functools.wraps(make)
    def wrapper(model: Any, force: bool = False) -> Any:
        def remake() -> Any:
            current = model.predict_function
            try:
                make(model, force=True)
                return model.predict_function
            finally:
                model.predict_function = current

        before = model.predict_function
        result = make(model, force)
        if model.predict_function is not before and _applies(model):
            function = model.predict_function
            model.predict_function = _Function(model, function, remake)
        return result

    return wrapper


def _applies(model: Any) -> bool:
    is_auto = getattr(model, "_jit_compile_is_auto", True)
    return bool(is_auto and model.jit_compile and not model.run_eagerly)


def _is_from_compiler(error: Any) -> bool:
    return isinstance(error, _COMPILE_ERRORS) or bool(
        _FAILED_CHECK.search(error.message)
    )


class _Function:
    """A function of a model, which is made anew if XLA cannot compile it."""

    def __init__(
        self, model: Any, function: Any, remake: Callable[[], Any]
    ) -> None:
        self._model = model
        self._function = function
        self._remake = remake
        self._uses_xla = True

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_function":
            raise AttributeError(name)
        return getattr(self._function, name)

    def __call__(self, data: Any) -> Any:
        if not self._can_fall_back():
            return self._function(data)
        return self._attempt(lambda function: function(data))

    def _can_fall_back(self) -> bool:
        return (
            self._uses_xla
            and tf.executing_eagerly()
            and not tf.config.functions_run_eagerly()
        )

    def _attempt(self, run: Callable[[Any], Any]) -> Any:
        """Calls `run` with the function, and once more if XLA refuses it."""
        try:
            with recompiled_ops() as recompiled:
                outputs = run(self._function)
        except tf.errors.OpError as error:
            if not (self._uses_xla and _is_from_compiler(error)):
                raise
            message = error.message
        else:
            if recompiled and self._uses_xla:
                reason = _recompilation(self._model, recompiled[0])
                self._leave_xla(lambda function: None, reason)
            return outputs
        return self._leave_xla(run, _failure(self._model, message))

    def _leave_xla(self, run: Callable[[Any], Any], reason: str) -> Any:
        # If this raises too, the fault is the program's, and XLA stays on.
        model = self._model
        was_on, model._jit_compile = model._jit_compile, False
        try:
            function = self._remake()
            outputs = run(function)
        finally:
            model._jit_compile = was_on
        self._function, self._uses_xla = function, False
        model._jit_compile = False
        if was_on:
            warnings.warn(reason, stacklevel=3)
        return outputs


class _Steps(_Function):
    """Such a function that draws `steps_per_execution` batches by itself."""

    def __init__(
        self, model: Any, function: Any, remake: Callable[[], Any]
    ) -> None:
        super().__init__(model, function, remake)
        self._compiled_specs: list[Any] = []
        self._in_graph = functools.lru_cache(maxsize=None)(_in_graph)

    def __call__(self, iterator: Any) -> Any:
        if not self._can_fall_back():
            return self._function(iterator)
        steps = self._model.steps_per_execution
        if not isinstance(iterator, tf.data.Iterator):
            return self._one_by_one(_step, itertools.islice(iterator, steps))
        reads = (iterator.get_next_as_optional() for _ in range(steps))
        batches = itertools.takewhile(lambda batch: batch.has_value(), reads)
        if steps == 1 and _CALLS_EAGERLY:
            return self._one_by_one(_step, (x.get_value() for x in batches))
        if iterator.element_spec in self._compiled_specs:
            return self._function(iterator)
        # A loop in a graph would lose the batches that it has read. So the
        # first execution loops here, and calls the step as that loop does:
        # then both share one trace, and one compilation.
        outputs = self._one_by_one(lambda f, x: self._in_graph(f)(x), batches)
        if steps > 1:  # Single steps stay here, so that each can fall back.
            self._compiled_specs.append(iterator.element_spec)
        return outputs

    def _one_by_one(self, step: Callable[[Any, Any], Any], batches: Any) -> Any:
        outputs = []
        for batch in batches:
            outputs = [self._attempt(lambda f, x=batch: step(f, x))]
        if not outputs:
            raise StopIteration
        return outputs[0]


def _step(function: Any, batch: Any) -> Any:
    return function(iter([batch]))


def _in_graph(function: Any) -> Any:
    return tf.function(
        lambda batch: _step(function, batch.get_value()), autograph=False
    )


def _recompilation(model: Any, op: str) -> str:
    return (
        f"XLA compiles model '{model.name}' again for each new value of the "
        f"ids that the op `{op}` takes, or of the arguments of a nested "
        "function that they pass through. Proceeding with `jit_compile=False`. "
        "If those never change, pass `jit_compile=True` to `compile()`."
    )


def _failure(model: Any, message: str) -> str:
    matches = (re.search(pattern, message) for pattern in _OP_NAMES)
    cause = next(
        (f"the op `{match[1]}`" for match in matches if match),
        f"a step ({message.strip()[:200]})",
    )
    return (
        f"XLA cannot compile {cause} of model '{model.name}'. Proceeding with "
        "`jit_compile=False`. Pass that to `compile()` to skip this attempt, "
        "or `jit_compile=True` to see the error."
    )
