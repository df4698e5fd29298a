"""Backs up what a `fit` holds besides its weights, and gives it back.

A small file can amend a backup, which it names: with the state of callbacks
that had their turn after it, or with none once its `fit` has finished.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import hashlib
import warnings
from typing import Any
from typing import Iterator

from keras.src import tree
from keras.src.backend.common import KerasVariable
from keras.src.backend.tensorflow.backups import encoding
from keras.src.backend.tensorflow.backups import generators
from keras.src.backend.tensorflow.backups import members
from keras.src.backend.tensorflow.loop.part import Part
from keras.src.callbacks import backup_file
from keras.src.callbacks import callback_state
from keras.src.callbacks import worker_backup
from keras.src.callbacks.backup_and_restore import BackupAndRestore
from keras.src.callbacks.csv_logger import CSVLogger
from keras.src.callbacks.lambda_callback import LambdaCallback
from keras.src.callbacks.swap_ema_weights import SwapEMAWeights
from keras.src.utils import file_utils
from keras.src.utils import worker_files


def _backups(callbacks: Any) -> list[Any]:
    listed = tree.flatten(getattr(callbacks, "callbacks", callbacks))
    return [c for c in listed if isinstance(c, BackupAndRestore)]


def _name(data: bytes) -> bytes:
    """Names a packed state, whose first line has the digests of the rest."""
    return hashlib.sha256(data[: data.find(b"\n")]).digest()


def _amendment_path(backup: Any) -> str:
    return file_utils.join(backup.backup_dir, "latest.state")


class RunState(Part):
    """The state of the callbacks, the random generators and the replicas.

    Attributes:
        backups: The `BackupAndRestore` callbacks.
        saved: The state that the `fit` resumes from. Empty if there is none.
        same_replicas: Whether that came from as many workers and replicas.
        input_state: Returns what to keep as `saved["input"]`.
    """

    @classmethod
    def serves(cls, loop: Any) -> bool:
        return loop.name == "fit" and bool(
            _backups(loop.arguments["callbacks"])
        )

    def __reduce__(self) -> Any:
        return type(None), ()  # A copy of a callback belongs to no `fit`.

    @contextlib.contextmanager
    def around_call(self) -> Iterator[None]:
        loop, model = self.loop, self.loop.model
        self.backups = _backups(loop.arguments["callbacks"])
        self.saved: dict[str, Any] = {}
        self.input_state: Any = None
        self._listed: list[Any] = []
        self._names: dict[Any, bytes] = {}  # Of the state in each backup.
        self._late: dict[Any, list[Any]] = {}  # Saves that await an amendment.
        self._origins = generators.origins()
        try:
            yield
        finally:
            self.input_state = None
            for backup in self.backups:
                backup._run_state = None
            if self._listed:
                loop.callbacks.callbacks = self._listed
        if not self._of_later_fit:
            model._initial_epoch = None  # The next `fit` starts at its own.
        for backup in self._names:
            with contextlib.suppress(OSError):  # It may be read-only.
                if file_utils.exists(backup.backup_dir):
                    self._amend(backup, b"")

    def begin(self) -> None:
        loop, model = self.loop, self.loop.model
        self._listed = loop.callbacks.callbacks
        self._members = members.of(self._listed)
        self._fit = [loop.arguments["epochs"], len(model.trainable_weights)]
        size = loop.workers.size if loop.workers else 1
        self._replicas = [size, model.distribute_strategy.num_replicas_in_sync]
        self.first_epoch = (
            model._initial_epoch or loop.arguments["initial_epoch"]
        )
        found = [b for b in self.backups if file_utils.exists(b._weights_path)]
        self._backup = (found or self.backups)[-1]
        self._arrange()
        saved = self._read()
        # A script can call `fit` several times with one folder.
        epochs, count = saved.get("fit", [self.first_epoch, self._fit[1]])
        self._of_later_fit = epochs > self._fit[0] or count != self._fit[1]
        if self._of_later_fit:
            self._names.clear()  # That one has yet to finish.
        elif not found:
            self._restore_logs(saved)
        # The user may have chosen another epoch, or left the backup alone.
        elif saved.get("epoch", -1) == model._initial_epoch:
            self.saved = saved
        self.same_replicas = self.saved.get("replicas") == self._replicas
        if self.saved:
            self._restore()

    def _arrange(self) -> None:
        """Has each backup hold the state of the callbacks that follow it."""
        order = self._listed
        for backup in self.backups:
            backup._run_state, backup._current_epoch = self, self.first_epoch
            end, free = members.plan(self.loop.model, order, backup)
            if end and free:
                before = [c for c in order[:end] if c is not backup]
                order = [*before, backup, *order[end:]]
            elif end:
                self._late[backup] = []
                amend = functools.partial(self._catch_up, backup)
                late = LambdaCallback(
                    on_epoch_end=amend, on_train_batch_end=amend
                )
                order = [*order[:end], late, *order[end:]]
        first = LambdaCallback(on_epoch_end=self._note_logs)
        self.loop.callbacks.callbacks = [first, *order]
        self.loop.callbacks._async_train = False  # No save overlaps a step.

    def _read(self) -> dict[str, Any]:
        model, backup = self.loop.model, self._backup
        data, amendment = backup_file.read_state(backup._weights_path), b""
        name = self._names[backup] = _name(data)
        if file_utils.exists(_amendment_path(backup)):
            with file_utils.File(_amendment_path(backup), "rb") as f:
                amendment = f.read()
        own = amendment if amendment.startswith(name) else b""
        amendment = min(
            filter(None, worker_backup.exchange(model, own)), default=b""
        )
        if amendment == name:
            return {}
        saved = encoding.unpack(model, data) if data else {}
        if not amendment:
            return saved
        later = encoding.unpack(model, amendment[len(name) :])
        for place, (key, _) in enumerate(later["callbacks"]):
            if isinstance(self._members.get(key), SwapEMAWeights):
                # It tells which weights the backup has.
                later["callbacks"][place] = key, dict(saved["callbacks"])[key]
        return later

    def _amend(self, backup: Any, data: bytes) -> None:
        path, model = _amendment_path(backup), self.loop.model
        with worker_files.staged(path, model) as own, open(own, "wb") as f:
            f.write(self._names[backup] + data)

    def _note_logs(self, epoch: int, logs: Any) -> None:
        """Notes where appended logs end, if they get rows before any backup."""
        if epoch != self.first_epoch or self._names.get(self._backup) != _name(
            b""
        ):
            return
        found = self._members.items()
        loggers = {
            k: c for k, c in found if isinstance(c, CSVLogger) and c.append
        }
        if any(worker_backup.exchange(self.loop.model, bool(loggers))):
            self._amend(self._backup, self._pack({}, loggers))
            worker_backup.wait(self.loop.model)

    def _restore_logs(self, saved: dict[str, Any]) -> None:
        for key, state in saved.get("callbacks", ()):
            if key in self._members:
                callback_state.restore_log(
                    self._members[key], state, self.first_epoch
                )

    def _pack(self, state: dict[str, Any], callbacks: dict[str, Any]) -> bytes:
        blobs: encoding.Blobs = {}
        states = []
        worker_backup.wait(self.loop.model)  # For the others' checkpoints.
        for key, callback in list(callbacks.items()):
            own, name = callback.get_backup_state(), type(callback).__name__
            try:
                states.append([key, encoding.encode(own, blobs)])
            except TypeError as error:
                message = (
                    f"`{name}.get_backup_state()` cannot be backed up. {error}"
                )
                if not members.is_builtin(callback, "get_backup_state"):
                    raise TypeError(message) from None
                del callbacks[key]  # A subclass, which knows nothing of this.
                warnings.warn(
                    f"The backup leaves out `{name}`. {message}", stacklevel=2
                )
        encoded = encoding.encode(state, blobs)
        encoded["dict"].append(["callbacks", states])
        return encoding.pack(self.loop.model, encoded, blobs)

    def _state(self, backup: Any, batch_logs: Any, **more: Any) -> bytes:
        state = {
            "epoch": backup._current_epoch,
            "fit": self._fit,
            "replicas": self._replicas,
            "origins": self._origins,
            "input": self.input_state and self.input_state(batch_logs),
            **generators.get_state(self.loop.model),
            **more,
        }
        return self._pack(state, self._members)

    def save(self, backup: Any, batch_logs: Any) -> None:
        """Has `backup` save with the state. An epoch's end has no logs."""
        late = backup in self._late
        backup._state = self._state(backup, batch_logs, early=late)
        try:
            backup._save_model()
            self._names[backup] = _name(backup._state)
        finally:
            backup._state = b""
        if late:
            self._late[backup] = [batch_logs]

    def _rates(self) -> list[Any]:
        rate = getattr(self.loop.model.optimizer, "learning_rate", None)
        return [rate] if isinstance(rate, KerasVariable) else []

    def _catch_up(self, backup: Any, number: int, logs: Any) -> None:
        while self._late[backup]:
            logs, rates = (
                self._late[backup].pop(),
                generators.read(self._rates()),
            )
            self._amend(backup, self._state(backup, logs, rates=rates))

    def restore_callbacks(self) -> None:
        for key, state in self.saved["callbacks"]:
            if (callback := self._members.get(key)) is not None:
                # Inside an epoch it is set twice, and the user's may change it.
                builtin = members.is_builtin(callback, "set_backup_state")
                state = state if builtin else copy.deepcopy(state)
                callback.set_backup_state(state)

    def _restore(self) -> None:
        model, saved = self.loop.model, self.saved
        callback_state.check_best_files(
            model, self._members, dict(saved["callbacks"])
        )
        self.restore_callbacks()
        generators.assign(self._rates(), saved.get("rates", []))
        generators.set_state(model, saved, self._origins, self.same_replicas)
        if saved.get("early"):
            warnings.warn(
                "The backup was made before the callbacks that follow "
                "`BackupAndRestore` had their turn, so they resume without "
                "that one call. To resume exactly, put it last.",
                stacklevel=2,
            )
        if any(worker_backup.exchange(model, bool(model.stop_training))):
            model._initial_epoch = self._fit[0]
