"""Backs up and restores what a `fit` holds besides its weights.

Whatever has state offers `get_backup_state` and `set_backup_state`; this module
only collects.
"""

from __future__ import annotations

import os
import warnings
import weakref
from typing import Any
from typing import Callable

from keras.src.backend.common import KerasVariable
from keras.src.backend.tensorflow.backups import encoding
from keras.src.backend.tensorflow.backups import generators
from keras.src.backend.tensorflow.backups import members
from keras.src.callbacks import backup_file
from keras.src.callbacks import callback_state
from keras.src.callbacks import worker_backup
from keras.src.callbacks.backup_and_restore import BackupAndRestore
from keras.src.callbacks.callback import Callback
from keras.src.callbacks.csv_logger import CSVLogger
from keras.src.callbacks.model_checkpoint import ModelCheckpoint
from keras.src.utils import file_utils
from keras.src.utils import worker_files

# Models whose `fit` has ended and kept its backup, by the run and the epoch.
_ended: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()


def _encoded(callbacks: dict[str, Any], blobs: encoding.Blobs) -> list[Any]:
    """Their states. Drops subclasses whose state is not what Keras expects."""
    result = []
    for key, callback in list(callbacks.items()):
        state, name = callback.get_backup_state(), type(callback).__name__
        try:
            result.append([key, encoding.encode(state, blobs)])
        except TypeError as error:
            if not members.is_builtin(callback, "get_backup_state"):
                raise TypeError(
                    f"`{name}.get_backup_state()` returned something that "
                    f"cannot be backed up. {error}"
                ) from None
            del callbacks[key]
            warnings.warn(
                f"The backup leaves out the state of `{name}`. To include it, "
                f"define `get_backup_state` and `set_backup_state`. {error}",
                stacklevel=2,
            )
    return result


class _First(Callback):
    """Opens each round of callbacks.

    It also notes where appended logs end, if they get rows before any backup.
    """

    def __init__(self, run: Run) -> None:
        super().__init__()
        workers = worker_files.workers_of(run.model)
        name = f"start_{workers.index if workers else 0}.state"
        self._path = file_utils.join(run.backup.backup_dir, name)
        self._run = run
        self._due = not file_utils.exists(run.backup._weights_path)
        self._logs = {
            key: callback
            for key, callback in run.members.items()
            if isinstance(callback, CSVLogger) and callback.append
        }

    def restore(self) -> None:
        if self._due and self._logs and file_utils.exists(self._path):
            with file_utils.File(self._path, "rb") as f:
                states = encoding.unpack(f.read(), 0)
            for key, state in states:
                if key in self._logs:
                    self._logs[key].set_backup_state(state)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._run.in_round = True

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._run.in_round = True
        if not self._due:
            return
        self._due = False
        if self._logs:
            blobs: encoding.Blobs = {}
            states = _encoded(self._logs, blobs)
            file_utils.makedirs(self._run.backup.backup_dir)
            with worker_files.staged(self._path) as own, open(own, "wb") as f:
                f.write(encoding.pack_alone(states, blobs=blobs))
        worker_backup.wait(self._run.model)

    def forget(self) -> None:
        self._due = False
        if self._logs and file_utils.exists(self._path):
            file_utils.remove(self._path)

    def on_train_end(self, logs: Any = None) -> None:
        self.forget()


class Run(Callback):
    """The state of one `fit`. It follows the last callback that has any.

    Attributes:
        backup: The `BackupAndRestore` whose weights the model has.
        first_epoch: The epoch that the `fit` starts with.
        place: How many of the user's callbacks come before this one.
        in_round: Whether `fit` is calling those, after a step or an epoch.
        saved: The state that the `fit` resumes from. Empty if there is none.
        same_replicas: Whether that came from as many workers and replicas.
        more_state: Returns what to keep as `saved["more"]`.
        batch_logs: The logs that come with a backup inside an epoch.
    """

    def __init__(self, model: Any, callbacks: list[Any], epoch: int) -> None:
        super().__init__()
        self.set_model(model)
        self.members = members.of(callbacks)
        self.backups = [c for c in callbacks if isinstance(c, BackupAndRestore)]
        loaded = [b for b in self.backups if file_utils.exists(b._weights_path)]
        self.backup = (loaded or self.backups)[-1]
        self.first_epoch = epoch
        self.place, timings = members.plan(model, callbacks, self.backups)
        self._timings = dict(zip(map(id, self.backups), timings))
        self.in_round = False
        self._saved_epoch: int | None = None
        self.first = _First(self)
        self.more_state: Callable[[], Any] = lambda: None
        self.batch_logs: Any = None
        self._requests: list[Any] = []

        workers = worker_files.workers_of(model)
        index, size = (workers.index, workers.size) if workers else (0, 1)
        self._replicas = [size, model.distribute_strategy.num_replicas_in_sync]
        self.saved: dict[str, Any] = {}
        # A model that goes on after its own `fit` was not interrupted.
        goes_on = _ended.get((self.backup._run, model._initial_epoch)) is model
        data = backup_file.read_state(self.backup._weights_path)
        if data and not goes_on:
            saved = encoding.unpack(data, index)
            # A subclass may have left the backup alone, or chosen the epoch.
            if saved["epoch"] == model._initial_epoch:
                self.saved = saved
        self.same_replicas = self.saved.get("replicas") == self._replicas

    def _own_variables(self) -> list[Any]:
        """Weights that can differ between replicas, such as statistics."""
        if self._replicas[1] == 1:
            return []
        layers = self.model._flatten_layers()
        found = (v for layer in layers for v in layer._non_trainable_variables)
        return [v for v in found if isinstance(v, KerasVariable)]

    def _pack(self, epoch: int, early: bool) -> bytes:
        blobs: encoding.Blobs = {}
        state = {
            "epoch": epoch,
            "early": early,
            "replicas": self._replicas,
            "seeds": generators.read(generators.seeds(self.model)),
            "global_seeds": generators.read(generators.global_seeds()),
            "variables": generators.read(self._own_variables()),
            "random": [generators.get_state(g) for g in generators.GLOBAL],
            "more": self.more_state(),
        }
        encoded = encoding.encode(state, blobs)
        encoded["dict"].append(["callbacks", _encoded(self.members, blobs)])
        return encoding.pack(self.model, encoded, blobs)

    def restore(self) -> None:
        """Gives everything but the weights and the input its saved state."""
        saved = self.saved
        for key, state in saved["callbacks"]:
            if key in self.members:
                self.members[key].set_backup_state(state)
        seeds = generators.seeds(self.model)
        if generators.fit(seeds, saved["seeds"]):
            generators.assign(seeds, saved["seeds"])
        else:
            warnings.warn(
                "The model has other random layers than its backup, so their "
                "random values start over.",
                stacklevel=2,
            )
        if saved["global_seeds"]:
            shared = generators.global_seeds(create=True)
            generators.assign(shared, saved["global_seeds"])
        if self.same_replicas:
            variables = self._own_variables()
            if generators.fit(variables, saved["variables"]):
                generators.assign(variables, saved["variables"])
            for generator, state in zip(generators.GLOBAL, saved["random"]):
                generators.set_state(generator, state)

    def request(self, backup: Any, batch_logs: Any) -> None:
        """Has `backup` save, now or once the callbacks have had their turn."""
        if not self.in_round:  # A user calls it, at a moment that is unknown.
            backup._save_model()
            return
        self.batch_logs = batch_logs
        timing = self._timings[id(backup)]
        if timing.at_once:
            self._save(backup, timing.early)
        if timing.later:
            self._requests.append(backup)

    def _save(self, backup: Any, early: bool = False) -> None:
        backup._state = self._pack(backup._current_epoch, early)
        try:
            backup._save_model()
        finally:
            backup._state = b""
        if backup is self.backup:
            self._saved_epoch = backup._current_epoch
            self.first.forget()

    def _end_round(self) -> None:
        self.in_round = False
        while self._requests:
            self._save(self._requests.pop(0))

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._end_round()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._end_round()

    def on_train_end(self, logs: Any = None) -> None:
        model = self.model
        # The model's next `fit` starts at its own first epoch.
        model._initial_epoch = None
        if self._saved_epoch is not None:
            _ended[self.backup._run, self._saved_epoch] = model
        for backup in self.backups:
            backup._run_state = None


def _restore(run: Run, callbacks: list[Any], epochs: int) -> None:
    model = run.model
    paths = [
        callback_state.checkpoint_path(callback)
        for callback in callbacks
        if isinstance(callback, ModelCheckpoint)
    ]
    worker_backup.share_missing(model, [os.fspath(p) for p in paths if p])
    run.restore()
    if run.saved["early"]:
        warnings.warn(
            "The backup was made before the callbacks that follow "
            "`BackupAndRestore` had their turn, so they resume without that "
            "one call. To resume exactly, put `BackupAndRestore` after them.",
            stacklevel=2,
        )
    stopped = bytes(bool(model.stop_training))
    if any(worker_backup.exchange(model, stopped)):
        model._initial_epoch = epochs
        if run.first_epoch < epochs and not run.backup.delete_checkpoint:
            warnings.warn(
                f"The backed-up run has stopped early, after {run.first_epoch} "
                "epochs, so `fit` trains no further. To go on, raise the "
                "`patience`, or load the weights and use another `backup_dir`.",
                stacklevel=2,
            )


def resume(
    model: Any, callbacks: Any, initial_epoch: int, epochs: int
) -> Run | None:
    """Restores a `fit` that has begun, and has its backups hold its state.

    Returns `None` unless one of the `callbacks` is a `BackupAndRestore`.
    """
    if not any(isinstance(c, BackupAndRestore) for c in callbacks.callbacks):
        return None
    # A `CallbackList` can be used again.
    listed = [c for c in callbacks.callbacks if type(c) not in (_First, Run)]
    run = Run(model, listed, model._initial_epoch or initial_epoch)
    before, after = listed[: run.place], listed[run.place :]
    callbacks.callbacks = [run.first, *before, run, *after]
    for backup in run.backups:
        backup._run_state = run
        backup._current_epoch = run.first_epoch
        if backup.save_freq != "epoch":
            callbacks._async_train = False  # A save must not overlap a step.
    restored, model._initial_epoch = model._initial_epoch, run.first_epoch
    run.first.restore()  # The logs read that.
    model._initial_epoch = restored
    if run.saved:
        _restore(run, listed, epochs)
    return run
