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
import os
import threading
from typing import Any
from typing import Iterator

import tensorflow as tf
from tensorflow.python.eager import context

from keras.src.backend.tensorflow.loop.part import Part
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
        name = workers.exchange(draw, "starting to train")[0]
        self._key = f"keras_stop_{name}"
        self._lock = threading.Lock()
        self._steps = 0
        self._answered = False
        self._last_step: int | None = None
        self.asked = False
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


class CommonStop(Part):
    """Gives all workers the same `loop.stop`."""

    _ballot: _Ballot | None = None
    _followed = False  # Only another worker's flag has stopped this one.

    @classmethod
    def serves(cls, loop: Any) -> bool:
        return super().serves(loop) and loop.name == "fit"

    @contextlib.contextmanager
    def around_call(self) -> Iterator[None]:
        if getattr(context.context(), "coordination_service", None):
            self._ballot = _Ballot(self.loop.workers)
        try:
            yield
        finally:
            if self._ballot:
                self._ballot.close()

    def end_step(self) -> None:
        loop = self.loop
        if self._ballot:
            loop.stop = self._ballot.after_step(loop.stop)
        if loop.stop and not loop.model.stop_training:
            self._followed = loop.model.stop_training = True

    def end_epoch(self) -> None:
        loop, ballot = self.loop, self._ballot
        own = [loop.stop and not self._followed, ballot and ballot.asked]
        votes = loop.workers.exchange(list(map(bool, own)), "ending an epoch")
        loop.stop, asked = map(any, zip(*votes))
        loop.model.stop_training = loop.stop
        # A callback has cleared the flag, to end that epoch only.
        if ballot and asked and not loop.stop:
            ballot.close()
            self._ballot, self._followed = _Ballot(loop.workers), False
