"""Writes files from worker processes that may or may not share a folder.

Every worker writes a whole file under a name of its own, and renames it. So a
shared folder ends up with one whole file, and separate folders with one each.
A URL has no rename and is the same everywhere, so only the chief writes there.
No worker waits for another here, because some may have nothing to write.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import io
import os
import shutil
import stat
import tempfile
import weakref
from typing import Any
from typing import Callable
from typing import Iterator

from keras.src.backend import config
from keras.src.utils import file_utils

STAGE_PREFIX = ".staged-"
# Models whose `fit` expects to be killed, by id. Their saves are staged too.
backed_up: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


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


def local_path(path: str | os.PathLike[str]) -> str | None:
    """What the operating system calls `path`, or `None` for a true URL.

    Keras also takes `file://` and mounts such as `/gcs` for remote.
    """
    path = os.fspath(path).removeprefix("file://")
    if not file_utils.is_remote_path(path):
        return path
    mounted = "://" not in path and os.path.isdir("/" + path.split("/")[1])
    return path if mounted else None


def left_to_chief(model: Any, path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a URL, and this worker is not the one to write it."""
    workers = workers_of(model)
    return bool(workers and workers.index) and local_path(path) is None


def _replace(source: str, target: str) -> None:
    target = os.path.realpath(target)
    with contextlib.suppress(OSError):  # It is new, or has no permissions.
        old = os.stat(target)
        os.chmod(source, stat.S_IMODE(old.st_mode))
        if hasattr(os, "chown"):
            os.chown(source, -1, old.st_gid)
    try:
        os.replace(source, target)
    except OSError as error:
        # A file that is mounted by itself, as into a container, stays put.
        if error.errno not in (errno.EBUSY, errno.EXDEV):
            raise
        shutil.copyfile(source, target)


@contextlib.contextmanager
def _scratch(path: str | os.PathLike[str]) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        yield os.path.join(folder, os.path.basename(path) or "model")


@contextlib.contextmanager
def staged(path: str | os.PathLike[str], keep: bool = True) -> Iterator[str]:
    """Yields a local place to write `path`, and moves what is written there.

    That may be a file, a folder, or shards beside `path`; for a URL, only
    files. After an error, or without `keep`, nothing is moved.
    """
    local = local_path(path)
    if local is None or not keep:
        with _scratch(path) as own:
            yield own
            # Object stores publish a file when it is closed.
            stage, parent = os.path.dirname(own), os.path.dirname(path)
            for file in os.listdir(stage) if keep else ():
                file_utils.copy(
                    os.path.join(stage, file), file_utils.join(parent, file)
                )
        return
    if _is_special(local):
        yield local
        return
    parent, name = os.path.split(os.path.abspath(local))
    os.makedirs(parent, exist_ok=True)
    # A link is written through, and a rename cannot leave its file system.
    home = os.path.realpath(local)
    if not os.path.isdir(home):
        home = os.path.dirname(home)
    with tempfile.TemporaryDirectory(prefix=STAGE_PREFIX, dir=home) as stage:
        yield os.path.join(stage, name)
        for folder, _, files in os.walk(stage):
            target = os.path.join(parent, os.path.relpath(folder, stage))
            os.makedirs(target, exist_ok=True)
            for file in files:
                _replace(os.path.join(folder, file), os.path.join(target, file))


def _is_staged(model: Any, path: str | os.PathLike[str]) -> bool:
    local = local_path(path)
    if local is None:
        return left_to_chief(model, path)
    if workers_of(model):
        return True
    folder = os.path.dirname(os.path.realpath(local))
    return id(model) in backed_up and os.access(folder, os.W_OK)


def staged_on_workers(save: Callable[..., Any]) -> Callable[..., Any]:
    """Makes `save(model, filepath, ...)` safe for workers to call together."""

    @functools.wraps(save)
    def wrapper(model: Any, filepath: Any, *args: Any, **kwargs: Any) -> Any:
        is_path = isinstance(filepath, (str, os.PathLike))
        if is_path and _is_staged(model, filepath):
            with staged(filepath, not left_to_chief(model, filepath)) as own:
                return save(model, own, *args, **kwargs)
        return save(model, filepath, *args, **kwargs)

    return wrapper


def read_text(path: str) -> str | None:
    """A file's text, line ends and all. `None` for a pipe or a device."""
    if _is_special(local_path(path) or path):
        return None
    if not file_utils.exists(path):
        return ""
    with file_utils.File(path, "rb") as f:
        return f.read().decode(errors="surrogateescape")


def write_text(path: str, text: str) -> None:
    """Replaces a file as a whole."""
    with staged(path) as own, open(own, "wb") as f:
        f.write(text.encode(errors="surrogateescape"))


class ReplacedLog(io.StringIO):
    """A text file that is replaced as a whole whenever it is flushed."""

    def __init__(self, path: str | None, text: str) -> None:
        super().__init__(newline="")
        self._path = path
        self.write(text)
        self.flush()

    def flush(self) -> None:
        if self._path:
            write_text(self._path, self.getvalue())


def open_log(model: Any, path: str, mode: str) -> Any:
    """Opens a small text file to which every worker writes the same lines.

    `mode` is `"w"` or `"a"`. On workers, only `flush` writes.
    """
    if not workers_of(model) or _is_special(local_path(path) or path):
        return file_utils.File(path, mode)
    if left_to_chief(model, path):
        return ReplacedLog(None, "")
    return ReplacedLog(path, (mode == "a" and read_text(path)) or "")


def own_folder(model: Any, folder: str) -> str:
    """Returns `folder` to the chief, and a folder in it to other workers."""
    workers = workers_of(model)
    if not workers:
        return folder
    if workers.index:
        folder = file_utils.join(folder, f"worker_{workers.index}")
    file_utils.makedirs(folder)
    return folder
