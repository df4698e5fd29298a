"""Stops all workers at one step when any of them sets `stop_training`.

Steps carry no vote: it would cost a collective, or come a step late for workers
that all stop at once. Instead a thread of each worker sleeps on a key of
TensorFlow's coordination service:

1. A worker that wants to stop sets that key.
2. Each thread wakes, and answers with the first step after which its worker can
   still stop. Some may have started the next one.
3. Every worker runs up to the latest of the answers.
"""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from typing import Any
from typing import Callable

import tensorflow as tf
from tensorflow.python.eager import context

from keras.src.backend.tensorflow.workers import group

_STOP, _CLOSE = "stop", "close"
_ANSWER_SECONDS = 300


class _Ballot:
    """One chance to stop in the middle of an epoch."""

    def __init__(self, workers: group.WorkerGroup) -> None:
        self._workers = workers
        self._service = context.context()
        # The service outlives a restarted worker, so a counter would not do.
        draw = int.from_bytes(os.urandom(7), "big")
        name = workers.gather([draw], "starting to train")[0][0]
        self._key = f"keras_stop_{name}"
        self._lock = threading.Lock()
        self._steps = 0
        self._answered = False
        self._last_step: int | None = None
        self.asked = False
        self.followed = (
            False  # Only another worker's flag has stopped this one.
        )
        self._thread = threading.Thread(target=self._answer, daemon=True)
        self._thread.start()

    def _answer(self) -> None:
        # If the cluster fails, so does the step, with a better message.
        with contextlib.suppress(tf.errors.OpError):
            if self._service.get_config_key_value(self._key) == _STOP:
                with self._lock:
                    self._answered, step = True, self._steps + 1
                key = f"{self._key}_{self._workers.index}"
                self._service.set_config_key_value(key, str(step))

    def _wake_all(self, reason: str) -> None:
        with contextlib.suppress(tf.errors.AlreadyExistsError):
            self._service.set_config_key_value(self._key, reason)

    def _answer_of(self, index: int) -> int:
        try:
            key, timeout = f"{self._key}_{index}", 1000 * _ANSWER_SECONDS
            return int(self._service.get_config_key_value(key, timeout))
        except tf.errors.DeadlineExceededError as error:
            raise tf.errors.UnavailableError(
                None,
                None,
                "A worker has set `stop_training`, but no answer came from "
                f"{self._workers.names([index])} in {_ANSWER_SECONDS} seconds.",
            ) from error

    def after_step(self, wanted: bool) -> bool:
        """Whether all workers stop now."""
        if wanted and not self.asked:
            self.asked = True
            self._wake_all(_STOP)
            self._thread.join(_ANSWER_SECONDS)
        with self._lock:
            self._steps += 1
            if not self._answered:  # Nobody asks, or a worker has left `fit`.
                return wanted
        if self._last_step is None:
            indices = range(self._workers.size)
            self._last_step = max(map(self._answer_of, indices))
        return self._steps >= self._last_step

    def close(self) -> None:
        with contextlib.suppress(tf.errors.OpError):
            self._wake_all(_CLOSE)
        self._thread.join(10)


# The open ballot of each model that is in `fit`, by its `id`.
_ballots: dict[int, _Ballot] = {}


def _open(model: Any, workers: group.WorkerGroup) -> None:
    if getattr(context.context(), "coordination_service", None):
        _ballots[id(model)] = _Ballot(workers)


def _close(model: Any) -> None:
    if id(model) in _ballots:
        _ballots.pop(id(model)).close()


def together(fit: Callable[..., Any]) -> Callable[..., Any]:
    """Lets `fit` call `after_step` and `after_epoch`."""

    @functools.wraps(fit)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        workers = group.of(self)
        if not workers:
            return fit(self, *args, **kwargs)
        _open(self, workers)
        try:
            return fit(self, *args, **kwargs)
        finally:
            _close(self)

    return wrapper


def after_step(model: Any) -> bool:
    """Whether to end the epoch. All workers get the same answer."""
    ballot = _ballots.get(id(model))
    if not ballot:
        return model.stop_training
    stop = ballot.after_step(model.stop_training)
    if stop and not model.stop_training:
        ballot.followed = model.stop_training = True
    return stop


def after_epoch(model: Any) -> bool:
    """Whether to end training. All workers get the same answer."""
    workers = group.of(model)
    if not workers:
        return model.stop_training
    ballot = _ballots.get(id(model))
    wanted = model.stop_training and not (ballot and ballot.followed)
    own = [bool(wanted), bool(ballot and ballot.asked)]
    stop, asked = map(any, zip(*workers.gather(own, "ending an epoch")))
    model.stop_training = stop
    if asked and not stop:  # A callback has cleared it, to end that epoch only.
        _close(model)
        _open(model, workers)
    return stop
