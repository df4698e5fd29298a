"""Writes files from worker processes that may or may not share a folder.

Every worker writes a whole file under a name of its own, and renames it. So a
shared folder ends up with one whole file, and separate folders with one each.
No worker waits for another here, because some may have nothing to write.
"""

from __future__ import annotations

import contextlib
import functools
import io
import os
import tempfile
from typing import Any
from typing import Callable
from typing import Iterator

from keras.src.backend import config
from keras.src.utils import file_utils


def workers_of(model: Any) -> Any:
    """Returns the workers of `model`, or `None` if it has one process."""
    if config.backend() != "tensorflow":
        return None
    from keras.src.backend.tensorflow.workers import group

    return group.of(model)


def _is_special(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a pipe or a device, which must not be replaced."""
    ordinary = os.path.isfile(path) or os.path.isdir(path)
    return os.path.exists(path) and not ordinary


@contextlib.contextmanager
def staged(path: str | os.PathLike[str]) -> Iterator[str]:
    """Yields where to write `path`, and moves what is written into place.

    That may be a file, a folder, or shards beside `path`. After an error,
    nothing is moved.
    """
    # Object stores publish a file when it is closed.
    if file_utils.is_remote_path(path) or _is_special(path):
        yield os.fspath(path)
        return
    parent, name = os.path.split(os.path.abspath(path))
    os.makedirs(parent, exist_ok=True)
    # A link is written through, and a rename cannot leave its file system.
    home = os.path.realpath(path)
    if not os.path.isdir(home):
        home = os.path.dirname(home)
    with tempfile.TemporaryDirectory(prefix=".staged-", dir=home) as stage:
        yield os.path.join(stage, name)
        for folder, _, files in os.walk(stage):
            target = os.path.join(parent, os.path.relpath(folder, stage))
            os.makedirs(target, exist_ok=True)
            for file in files:
                os.replace(
                    os.path.join(folder, file),
                    os.path.realpath(os.path.join(target, file)),
                )


def staged_on_workers(save: Callable[..., Any]) -> Callable[..., Any]:
    """Makes `save(model, filepath, ...)` safe for workers to call together."""

    @functools.wraps(save)
    def wrapper(model: Any, filepath: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(filepath, (str, os.PathLike)) and workers_of(model):
            with staged(filepath) as own_path:
                return save(model, own_path, *args, **kwargs)
        return save(model, filepath, *args, **kwargs)

    return wrapper


class _ReplacedLog(io.StringIO):
    """A text file that is replaced as a whole whenever it is flushed."""

    def __init__(self, path: str, text: str) -> None:
        super().__init__(newline="")
        self._path = path
        self.write(text)
        self.flush()

    def flush(self) -> None:
        with staged(self._path) as own, file_utils.File(own, "wb") as f:
            f.write(self.getvalue().encode(errors="surrogateescape"))


def open_log(model: Any, path: str, mode: str) -> Any:
    """Opens a small text file to which every worker writes the same lines.

    `mode` is `"w"` or `"a"`. On workers, only `flush` writes.
    """
    if not workers_of(model) or _is_special(path):
        return file_utils.File(path, mode)
    text = ""
    if mode == "a" and file_utils.exists(path):
        with file_utils.File(path, "rb") as f:
            text = f.read().decode(errors="surrogateescape")
    return _ReplacedLog(path, text)


def own_folder(model: Any, folder: str) -> str:
    """Returns `folder` to the chief, and a folder in it to other workers."""
    workers = workers_of(model)
    if not workers:
        return folder
    if workers.index:
        folder = file_utils.join(folder, f"worker_{workers.index}")
    file_utils.makedirs(folder)
    return folder
