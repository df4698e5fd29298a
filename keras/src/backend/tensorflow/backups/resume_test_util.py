"""Interrupts a `fit`, and runs it again with new objects, as a restart does."""

from __future__ import annotations

import contextlib
import warnings
from typing import Any
from typing import Callable
from typing import Iterator

from keras.src import callbacks


class Interrupted(Exception):
    pass


class Interrupt(callbacks.Callback):
    """Raises before the step `(epoch, batch)`, or as training ends."""

    def __init__(self, at: tuple[int, int] | str | None) -> None:
        super().__init__()
        self.at = at

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.epoch = epoch

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if (self.epoch, batch) == self.at:
            raise Interrupted

    def on_train_end(self, logs: Any = None) -> None:
        if self.at == "end":
            raise Interrupted


def resumed(run: Callable[[Interrupt], Any], *moments: Any) -> Any:
    """Interrupts `run` at each of `moments`, then returns what it returns."""
    for moment in moments:
        try:
            run(Interrupt(moment))
        except Interrupted:
            continue
        raise AssertionError(f"The run never got to {moment}.")
    return run(Interrupt(None))


@contextlib.contextmanager
def no_warning() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "(?s).*(backup|BackupAndRestore)")
        yield
