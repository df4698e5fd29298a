"""Keeps the backups of several workers in step, for `BackupAndRestore`.

Every worker has to call the same functions in the same order. With one
process, each does the plain file operation or nothing.
"""

from __future__ import annotations

import contextlib
import json
import zlib
from typing import Any
from typing import ContextManager
from typing import Iterator

from keras.src.utils import file_utils
from keras.src.utils import worker_files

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


def _progress(metadata_path: str) -> list[int]:
    if not file_utils.exists(metadata_path):
        return [_ABSENT, _ABSENT]
    metadata = json.loads(b"".join(_chunks(metadata_path)))
    return [metadata["epoch"], metadata["batch"]]


@contextlib.contextmanager
def _in_turn(workers: Any) -> Iterator[None]:
    for _ in range(workers.index + 1):
        workers.wait()
    try:
        yield
    finally:
        for _ in range(workers.index, workers.size):
            workers.wait()


def _share(workers: Any, path: str, source: int) -> None:
    """Makes every worker's `path` what it is on the worker `source`."""
    prints = workers.gather(_fingerprint(path))
    if all(each == prints[source] for each in prints):
        return
    size = prints[source][0]
    if size == _ABSENT:
        with _in_turn(workers):
            if file_utils.exists(path):
                file_utils.remove(path)
        return
    sent = _chunks(path) if workers.index == source else iter(())
    received = (
        workers.broadcast(next(sent, b""), min(left, _CHUNK_BYTES), source)
        for left in range(size, 0, -_CHUNK_BYTES)
    )
    if prints[workers.index] == prints[source]:
        for _ in received:
            pass
        return
    with worker_files.staged(path) as own, file_utils.File(own, "wb") as f:
        for chunk in received:
            f.write(chunk)


def share_newest(model: Any, metadata_path: str, *other_paths: str) -> None:
    """Gives every worker the backup of the one that got furthest.

    Where folders are separate, a worker that was killed or replaced has an
    older backup than the others, or none.
    """
    workers = worker_files.workers_of(model)
    if workers:
        progress = workers.gather(_progress(metadata_path))
        source = progress.index(max(progress))
        for path in (*other_paths, metadata_path):
            _share(workers, path, source)


def wait(model: Any) -> None:
    """Returns once every worker has got here."""
    workers = worker_files.workers_of(model)
    if workers:
        workers.wait()


def one_at_a_time(model: Any) -> ContextManager[None]:
    """A block that the workers run in turn, and leave together."""
    workers = worker_files.workers_of(model)
    return _in_turn(workers) if workers else contextlib.nullcontext()


def _replacing(model: Any, path: str) -> ContextManager[str]:
    if worker_files.workers_of(model):
        return worker_files.staged(path)
    return contextlib.nullcontext(path)


@contextlib.contextmanager
def create(model: Any, path: str) -> Iterator[Any]:
    """Opens a new text file, of which no other worker can see a part."""
    with _replacing(model, path) as own, file_utils.File(own, "w") as f:
        yield f


def copy(model: Any, source: str, target: str) -> None:
    """Copies a file so that no other worker can see a part of the copy."""
    with _replacing(model, target) as own:
        file_utils.copy(source, own)
