"""Keeps the backups of several workers in step, for `BackupAndRestore`.

Every worker has to call the same functions in the same order. With one
process, each does its file operation alone.
"""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import shutil
import warnings
import zlib
from pathlib import Path
from typing import Any
from typing import Callable
from typing import ContextManager
from typing import Iterator

from keras.src.callbacks import backup_file
from keras.src.utils import file_utils
from keras.src.utils import worker_files
from keras.src.utils.module_utils import tensorflow as tf

_CHUNK_BYTES = 32 << 20
_ABSENT = -1


def _chunks(path: str) -> Iterator[bytes]:
    with file_utils.File(path, "rb") as f:
        yield from iter(lambda: f.read(_CHUNK_BYTES), b"")


def _fingerprint(path: str) -> list[int]:
    """The size and the checksum of a file."""
    if not file_utils.exists(path):
        return [_ABSENT, 0]
    size = checksum = 0
    for chunk in _chunks(path):
        size, checksum = size + len(chunk), zlib.crc32(chunk, checksum)
    return [size, checksum]


@contextlib.contextmanager
def _in_turn(workers: Any) -> Iterator[None]:
    for _ in range(workers.index + 1):
        workers.wait()
    try:
        yield
    finally:
        for _ in range(workers.index, workers.size):
            workers.wait()


def _share(workers: Any, path: str, source: int) -> list[int]:
    """Makes every worker's `path` what it is on the worker `source`.

    Returns the workers on which it differed.
    """
    prints = workers.gather(_fingerprint(path))
    differing = [i for i, each in enumerate(prints) if each != prints[source]]
    if not differing:
        return []
    size = prints[source][0]
    if size == _ABSENT:
        with _in_turn(workers):
            _remove(file_utils.remove, path)
        return differing
    sent = _chunks(path) if workers.index == source else iter(())
    received = (
        workers.broadcast(next(sent, b""), min(left, _CHUNK_BYTES), source)
        for left in range(size, 0, -_CHUNK_BYTES)
    )
    with contextlib.ExitStack() as stack:
        whole = True
        if workers.index in differing:
            own = stack.enter_context(worker_files.staged(path))
            with open(own, "wb") as f:
                f.writelines(received)
            whole = _fingerprint(own) == prints[source]
        for _ in received:
            pass
        if [0] in workers.gather([int(whole)]):
            raise OSError(
                f"A copy of '{path}' from worker {source} arrived damaged. "
                "No file was replaced."
            )
    workers.wait()
    return differing


def _remove(remove: Callable[[str], Any], path: str) -> None:
    """A client that caches `stat` can list what another worker has deleted."""
    gone: tuple[type[Exception], ...] = (FileNotFoundError,)
    if file_utils.is_remote_path(path) and tf.available:
        gone += (tf.errors.NotFoundError,)
    with contextlib.suppress(*gone):
        if file_utils.exists(path):
            remove(path)


def _remove_stages(folder: str) -> None:
    """Removes what saves that were killed have left."""
    local = worker_files.local_path(folder)
    if local:
        for stage in Path(local).glob(f"{worker_files.STAGE_PREFIX}*"):
            shutil.rmtree(stage, ignore_errors=True)


def _newest(found: list[backup_file.Summary], folder: str) -> int:
    """The worker to resume from. Raises alike on all of them."""
    runs: dict[int, list[int]] = {}
    for index, summary in enumerate(found):
        if summary.run:
            runs.setdefault(summary.run, []).append(index)
    if len(runs) > 1:
        groups = " and of workers ".join(map(str, runs.values()))
        raise ValueError(
            f"The backups of workers {groups} come from different training "
            "runs. No file was changed. Delete the `backup_dir` of those that "
            f"should not be resumed. Received: backup_dir={folder}"
        )
    source = max(range(len(found)), key=lambda index: found[index][:3])
    if found[source].status == backup_file.DAMAGED:
        raise OSError(
            "The backup is damaged, and there is no whole one to resume from. "
            "Delete the folder to start over; `double_checkpoint=True` keeps "
            f"a spare. Received: backup_dir={folder}"
        )
    return source


def _mend_metadata(path: str, backup: backup_file.Summary) -> None:
    """Makes it agree with the weights. What a subclass has added stays."""
    progress = {"epoch": backup.epoch, "batch": backup.batch}
    try:
        found = dict(json.loads(worker_files.read_text(path) or ""))
    except (TypeError, ValueError):
        found = {}
    if {**found, **progress} != found:
        worker_files.write_text(path, json.dumps({**found, **progress}))


def share_newest(model: Any, metadata_path: str, *other_paths: str) -> int:
    """Makes the newest whole backup of any worker the latest of all.

    Where folders are separate, a worker that was killed or replaced has an
    older backup than the others, or none.

    Args:
        model: The model that is to be restored.
        metadata_path: The latest backup's metadata.
        *other_paths: Its weights, then the previous one's metadata and weights.

    Returns:
        A number that stands for the training run, the same on all workers.
    """
    weights_path, spare_metadata, spare_weights = other_paths
    folder = os.path.dirname(weights_path)
    own = latest = backup_file.examine(model, weights_path, metadata_path)
    if latest.status == backup_file.DAMAGED:
        spare = backup_file.examine(model, spare_weights, spare_metadata)
        own = spare if spare.status == backup_file.WHOLE else latest
    workers = worker_files.workers_of(model)
    # Not from `random`, whose stream is the program's.
    row = [*own, secrets.randbits(62) + 1]
    rows = workers.gather(row) if workers else [row]
    found = [backup_file.Summary(*each[:-1]) for each in rows]
    source = _newest(found, folder)
    newest = found[source]
    _remove_stages(folder)  # Every worker is here, so none is saving.
    wait(model)

    if newest.status == backup_file.WHOLE and source == _index(workers):
        if own is not latest and file_utils.exists(spare_metadata):
            text = worker_files.read_text(spare_metadata) or ""
            worker_files.write_text(metadata_path, text)
        if newest.run or own is not latest:
            _mend_metadata(metadata_path, newest)
        if own is not latest:
            with worker_files.staged(weights_path) as stage:
                file_utils.copy(spare_weights, stage)
    if workers:
        workers.wait()
        replaced = _share(workers, weights_path, source)
        _share(workers, metadata_path, source)
        doubtful = [i for i in replaced if not 0 < found[i].run == newest.run]
        # A worker's own URL is never written, so it says nothing.
        if doubtful and worker_files.local_path(weights_path):
            warnings.warn(
                f"Workers {doubtful} resume from the backup that worker "
                f"{source} made after {newest.epoch} epochs, and had no whole "
                "one that is known to be of the same run. If it is left from "
                f"another run, stop, and delete '{folder}' on all workers.",
                stacklevel=3,
            )
    return newest.run or rows[0][-1]


def share_missing(model: Any, paths: list[str]) -> None:
    """Gives each file to the workers that lack it, if all name as many."""
    workers = worker_files.workers_of(model)
    if not workers:
        return
    if any(count != len(paths) for (count,) in workers.gather([len(paths)])):
        return
    for path in paths:
        has = workers.gather([int(file_utils.exists(path))])
        if [0] in has and [1] in has:
            _share(workers, path, has.index([1]))


def exchange(model: Any, data: bytes) -> list[bytes]:
    """Returns every worker's `data`."""
    workers = worker_files.workers_of(model)
    if not workers:
        return [data]
    return [
        b"".join(
            workers.broadcast(
                data[start : start + _CHUNK_BYTES],
                min(size - start, _CHUNK_BYTES),
                source,
            )
            for start in range(0, size, _CHUNK_BYTES)
        )
        for source, (size,) in enumerate(workers.gather([len(data)]))
    ]


def _index(workers: Any) -> int:
    return workers.index if workers else 0


def wait(model: Any) -> None:
    """Returns once every worker has got here."""
    workers = worker_files.workers_of(model)
    if workers:
        workers.wait()


def one_at_a_time(model: Any) -> ContextManager[None]:
    """A block that the workers run in turn, and leave together."""
    workers = worker_files.workers_of(model)
    return _in_turn(workers) if workers else contextlib.nullcontext()


def replacing(model: Any, path: str) -> ContextManager[str]:
    """Yields where to write a file that is to replace `path` as a whole."""
    keep = not worker_files.left_to_chief(model, path)
    return worker_files.staged(path, keep)


@contextlib.contextmanager
def create(model: Any, path: str) -> Iterator[Any]:
    """Opens a new text file, of which nobody can see a part."""
    with replacing(model, path) as own, open(own, "w") as f:
        yield f


def copy(model: Any, source: str, target: str) -> None:
    """Copies a file so that nobody can see a part of the copy."""
    if not worker_files.left_to_chief(model, target):
        with worker_files.staged(target) as own:
            file_utils.copy(source, own)


def delete(folder: str, metadata_path: str) -> None:
    """Deletes a backup, which may be gone already."""
    # Metadata without weights would skip epochs of an untrained model.
    _remove(file_utils.remove, metadata_path)
    _remove(file_utils.rmtree, folder)
