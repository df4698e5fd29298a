"""Saves and finds the backup of a `BackupAndRestore`, in step on its workers.

A mark lies in the folder while a backup's files may disagree. Without it,
metadata that differs from the weights has been set by the user, and holds.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import secrets
import warnings
from typing import Any
from typing import Iterator

from keras.src.callbacks import backup_file
from keras.src.utils import file_utils
from keras.src.utils import whole_files
from keras.src.utils import worker_files
from keras.src.utils.module_utils import tensorflow as tf

_CHUNK_BYTES = 32 << 20


def exchange(model: Any, value: Any) -> list[Any]:
    """Returns every worker's `value`, once all have called it."""
    workers = worker_files.workers_of(model)
    return workers.exchange(value) if workers else [value]


def wait(model: Any) -> None:
    exchange(model, None)


def _remove(model: Any, *paths: str) -> None:
    """Removes files and folders, which another worker may have removed."""
    for path in paths:
        gone: tuple[type[Exception], ...] = (FileNotFoundError,)
        if file_utils.is_remote_path(path) and tf.available:
            gone += (tf.errors.NotFoundError,)
        if not worker_files.left_to_chief(model, path):
            with contextlib.suppress(*gone):
                is_folder = file_utils.isdir(path)
                (file_utils.rmtree if is_folder else file_utils.remove)(path)


def _mirror(model: Any, source: str, target: str) -> None:
    if not file_utils.exists(source):
        return _remove(model, target)
    with worker_files.staged(target, model) as own:
        file_utils.copy(source, own)


def _share(model: Any, path: str, source: int) -> list[int]:
    """Gives all the `path` of the worker `source`. Returns who had another."""
    prints = exchange(model, backup_file.fingerprint(path))
    differing = [i for i, each in enumerate(prints) if each != prints[source]]
    if not differing:
        return []
    index = worker_files.index_of(model)
    if not prints[source]:
        _remove(model, path)
        return differing
    sent = file_utils.File(path if index == source else os.devnull, "rb")
    with worker_files.staged(path) as own:
        with sent, open(own, "wb") as f:
            while chunk := exchange(model, sent.read(_CHUNK_BYTES))[source]:
                f.write(chunk)
        whole = backup_file.fingerprint(own) == prints[source]
        if not all(exchange(model, whole)):
            raise OSError(
                f"A copy of '{path}' from worker {source} arrived damaged. "
                "No file was replaced."
            )
        if index not in differing:
            os.remove(own)
    wait(model)
    return differing


def share_missing(model: Any, paths: list[str]) -> None:
    """Gives each file to the workers that lack it, if all name as many."""
    found = exchange(model, [file_utils.exists(path) for path in paths])
    if len(set(map(len, found))) == 1:
        for path, has in zip(paths, zip(*found)):
            if any(has) and not all(has):
                _share(model, path, has.index(True))


def _files(backup: Any) -> tuple[tuple[str, str], tuple[str, str], str]:
    """The latest weights and metadata, the spare ones, and the mark."""
    latest = backup._weights_path, backup._training_metadata_path
    spare = backup._prev_weights_path, backup._prev_training_metadata_path
    return latest, spare, file_utils.join(backup.backup_dir, "saving")


def _newest(found: list[backup_file.Summary], folder: str) -> int:
    """The worker to resume from. Raises alike on all of them."""
    runs = dict.fromkeys(each.run for each in found if each.run)
    if len(runs) > 1:
        groups = ([i for i, f in enumerate(found) if f.run == r] for r in runs)
        raise ValueError(
            f"The backups of workers {' and of '.join(map(str, groups))} come "
            "from different training runs. No file was changed. Delete those "
            f"that should not be resumed. Received: backup_dir={folder}"
        )
    source = max(range(len(found)), key=lambda index: found[index][:3])
    if found[source].status == backup_file.DAMAGED:
        raise OSError(
            "The backup is damaged, and there is no whole one to resume from. "
            "Delete the folder to start over; `double_checkpoint=True` keeps "
            f"a spare. Received: backup_dir={folder}"
        )
    return source


def take_spare(backup: Any, error: OSError | None = None) -> None:
    """Replaces the latest backup, unless loading it met a failing disk."""
    if error and error.errno not in (None, errno.ENOENT):
        raise error
    latest, spare, _ = _files(backup)
    _mirror(backup.model, spare[1], latest[1])
    _mirror(backup.model, spare[0], latest[0])


def share_newest(backup: Any) -> int:
    """Gives all workers the newest whole backup. Returns the run's number."""
    model, folder = backup.model, backup.backup_dir
    latest, spare, mark = _files(backup)
    own = backup_file.examine(model, *latest)
    marked, spoiled = file_utils.exists(mark), own.status == backup_file.DAMAGED
    if spoiled or (marked and not own.run):
        other = backup_file.examine(model, *spare)
        # If the metadata is the spare's, an override was cut short.
        spoiled |= other[:3] == own[:3]
        spoiled &= other.status == backup_file.WHOLE
        own = other if spoiled else own
    # Not from `random`, whose stream is the program's.
    rows = exchange(model, [own, secrets.randbits(62) + 1])
    found = [backup_file.Summary(*row[0]) for row in rows]
    source = _newest(found, folder)
    newest = found[source]
    if local := worker_files.local_path(folder):
        whole_files.remove_stages(local)  # All are here, so none is saving.
    wait(model)
    if own != newest:
        worker_files.write_text(mark, "", model)
    if source == worker_files.index_of(model):
        if spoiled:
            take_spare(backup)
        elif own.run and (marked or not backup_file.noted(latest[1])):
            progress = {"epoch": own.epoch, "batch": own.batch}
            worker_files.write_text(latest[1], json.dumps(progress))
    replaced = []
    if len(found) > 1:
        wait(model)
        replaced, _ = (_share(model, path, source) for path in latest)
    _remove(model, mark)
    doubtful = [i for i in replaced if not 0 < found[i].run == newest.run]
    if doubtful and local:  # A worker's own URL is never written.
        warnings.warn(
            f"Workers {doubtful} resume from the backup that worker {source} "
            f"made after {newest.epoch} epochs, and had no whole one that is "
            "known to be of the same run. If it is left from another run, "
            f"stop, and delete '{folder}' on all workers.",
            stacklevel=3,
        )
    return newest.run or rows[0][1]


@contextlib.contextmanager
def saving(backup: Any) -> Iterator[Any]:
    """A block that saves the weights, and writes the metadata to its file."""
    model, (latest, spare, mark) = backup.model, _files(backup)
    # An override may write in place.
    spared = backup_file.overrides(model, "save_weights")
    spared &= not file_utils.isdir(latest[0])
    if spared or backup.double_checkpoint:
        for source, target in zip(latest, spare):
            _mirror(model, source, target)
        wait(model)  # No worker may copy what another is about to write.
    worker_files.write_text(mark, "", model)
    with worker_files.staged(latest[1], model) as own, open(own, "w") as f:
        yield f
    _remove(model, mark, *spare * (spared and not backup.double_checkpoint))


def save_weights(backup: Any) -> None:
    """Publishes the weights together with the progress and the state."""
    model, path = backup.model, backup._weights_path
    progress = [backup._current_epoch, backup._last_batch_seen, backup._run]
    with worker_files.staged(path, model) as own:
        if backup_file.overrides(model, "save_weights"):
            model.save_weights(filepath=path, overwrite=True)
            wait(model)
            if file_utils.exists(path) and not file_utils.isdir(path):
                file_utils.copy(path, own)
        else:
            model.save_weights(filepath=own, overwrite=True)
        backup_file.complete(own, progress, backup._state)


def finish(backup: Any) -> None:
    """Has the workers delete their backups in turn, once all have finished."""
    model, (latest, _, mark) = backup.model, _files(backup)
    for turn in range(len(exchange(model, None))):
        mine = turn == worker_files.index_of(model) and backup.delete_checkpoint
        if mine and file_utils.exists(backup.backup_dir):
            with contextlib.suppress(OSError):  # The disk may be full.
                worker_files.write_text(mark, "", model)
            # Metadata without weights would skip epochs of an untrained model.
            _remove(model, latest[1], latest[0], backup.backup_dir)
        wait(model)
