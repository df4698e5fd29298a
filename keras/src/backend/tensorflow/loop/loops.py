"""Gives each call of `fit`, `evaluate` and `predict` an object of its own."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
import pkgutil
from typing import Any
from typing import Callable
from typing import Iterator

from keras.src.backend.tensorflow.workers import group

_current: Any = contextvars.ContextVar("keras_loop", default=None)


class Loop:
    """The state of one call.

    Attributes:
        model: The model.
        name: The name of the method.
        workers: The model's `WorkerGroup`, or `None` in one process.
        fit: The loop of the `fit` that this one validates for, or `None`.
        parts: The `Part`s that serve it.
        batches: Its epoch iterator, from `begin` on.
        callbacks: Its `CallbackList`, from `begin` on.
        epoch: The number of the epoch that has begun last.
        iterator: What the next step reads. `begin_step` may replace it.
        logs: What an epoch of `fit` logs if it runs no step.
        stop: Whether training stops after the step or epoch that has ended.
    """

    def __init__(self, method: Any, args: Any, kwargs: Any) -> None:
        self._call = method, args, kwargs
        self.model, self.name = args[0], method.__name__
        self.workers = group.of(self.model)
        validates = kwargs.get("_use_cached_eval_dataset")
        self.fit = _current.get() if validates else None
        self.parts: list[Any] = []
        self.batches: Any = None
        self.callbacks: Any = None
        self.epoch = 0
        self.iterator: Any = None
        self.logs: dict[str, Any] = {}
        self.stop = False

    @functools.cached_property
    def arguments(self) -> dict[str, Any]:
        """The arguments of the call, by name."""
        method, args, kwargs = self._call
        bound = inspect.signature(method).bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.arguments

    def part(self, kind: Any) -> Any:
        return next(part for part in self.parts if isinstance(part, kind))

    def begin(self, batches: Any, callbacks: Any) -> None:
        self.batches, self.callbacks = batches, callbacks
        for part in self.parts:
            part.begin()

    def steps(self, batches: Any, epoch: int = 0) -> Any:
        """Begins an epoch, and returns its steps."""
        self.epoch = epoch
        for part in self.parts:
            part.begin_epoch()
        return self._due(batches) if self.parts else batches

    def _due(self, batches: Any) -> Iterator[Any]:
        for *numbers, self.iterator in batches:
            if not any([part.begin_step(self.iterator) for part in self.parts]):
                yield *numbers, self.iterator

    def end_step(self) -> bool:
        """Returns whether the epoch ends here."""
        self.stop = self.model.stop_training
        for part in self.parts:
            part.end_step()
        return self.stop

    def end_epoch(self) -> bool:
        """Returns whether training ends here."""
        self.stop = self.model.stop_training
        for part in self.parts:
            part.end_epoch()
        return self.stop


class Loops:
    """The decorators of a trainer, whose loops have the parts that are named.

    The parts import much of Keras, so they are imported at the first call.
    """

    def __init__(self, *names: str, package: str) -> None:
        self.names = [f"{package}.{name}" for name in names]

    @functools.cached_property
    def kinds(self) -> list[Any]:
        return [pkgutil.resolve_name(name) for name in self.names]

    def call(self, method: Callable[..., Any]) -> Callable[..., Any]:
        """Runs each call of a model's `method` in a new `current()` loop."""

        @functools.wraps(method)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            with self._entered(Loop(method, args, kwargs)):
                return method(*args, **kwargs)

        return wrapper

    @contextlib.contextmanager
    def _entered(self, loop: Loop) -> Iterator[None]:
        loop.parts = [kind(loop) for kind in self.kinds if kind.serves(loop)]
        with contextlib.ExitStack() as stack:
            # Without a cycle, an unfinished iterator ends with the call. In the
            # garbage collector that can deadlock.
            stack.callback(setattr, loop, "parts", [])
            stack.callback(_current.reset, _current.set(loop))
            for part in loop.parts:
                stack.enter_context(part.around_call())
            yield

    def step(self, model: Any) -> Callable[[Any], Any]:
        """Decorates a function that runs a step of `model` on all replicas."""

        def decorate(step: Any) -> Any:
            for kind in reversed(self.kinds):
                step = kind.around_step(model, step)
            return step

        return decorate


def current() -> Loop:
    """The loop of the innermost call in this thread."""
    return _current.get()


def prepare(batches: Any, dataset: Any) -> Any:
    """Lets the current loop's parts change the dataset of an epoch iterator."""
    loop = _current.get()
    for part in loop.parts if loop else ():
        dataset = part.prepare(batches, dataset)
    return dataset
