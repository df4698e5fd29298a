"""The moments of a call of `fit`, `evaluate` or `predict`."""

from __future__ import annotations

import contextlib
from typing import Any
from typing import Callable
from typing import ContextManager


class Part:
    """One job within one call, and its state. The methods are in their order.

    `evaluate` and `predict` have one epoch. Only `fit` can be stopped for all
    workers, so only it has `end_step` and `end_epoch`.
    """

    def __init__(self, loop: Any) -> None:
        self.loop = loop

    @classmethod
    def serves(cls, loop: Any) -> bool:
        """Whether the call needs this part. By default, one on workers does."""
        return loop.workers is not None

    def around_call(self) -> ContextManager[None]:
        """A context that is entered as the call starts, and left as it ends."""
        return contextlib.nullcontext()

    def prepare(self, batches: Any, dataset: Any) -> Any:
        """Returns the dataset that the new epoch iterator is to distribute.

        `fit` also makes the iterator of its validation.
        """
        return dataset

    def begin(self) -> None:
        """The callbacks have begun, and no batch has been read for a step."""

    def begin_epoch(self) -> None:
        """The callbacks have begun an epoch, and its input has not."""

    def begin_step(self, iterator: Any) -> bool:
        """Returns whether this part has done away with the step's batches."""
        return False

    def end_step(self) -> None:
        """The callbacks have ended a step. `loop.stop` may be changed."""

    def end_epoch(self) -> None:
        """The callbacks have ended an epoch. `loop.stop` may be changed."""

    @staticmethod
    def around_step(model: Any, step: Callable[[Any], Any]) -> Any:
        """Wraps the function that runs all replicas on one batch.

        Its trace outlives the call and serves `train_on_batch` too, so this
        belongs to no one loop.
        """
        return step
