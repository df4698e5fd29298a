"""Writes files from one process, or from workers that may share a folder.

Every worker writes a whole file under a name of its own, and renames it. So a
shared folder ends up with one whole file, and separate folders with one each.
A URL has no rename and is the same everywhere, so only the chief writes there.
No worker waits for another here, because some may have nothing to write.
"""

from __future__ import annotations

import contextlib
import functools
import io
import os
from pathlib import Path
from typing import Any
from typing import Callable
from typing import ContextManager
from typing import Iterator

from keras.src.backend import config
from keras.src.utils import file_utils
from keras.src.utils import whole_files


def workers_of(model: Any) -> Any:
    """Returns the workers of `model`, or `None` if it has one process."""
    if config.backend() != "tensorflow":
        return None
    from keras.src.backend.tensorflow.workers import group

    return group.of(model)


def index_of(model: Any) -> int:
    """Which worker this is. One process is a chief, whose number is 0."""
    workers = workers_of(model)
    return workers.index if workers else 0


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
    return index_of(model) > 0 and local_path(path) is None


@contextlib.contextmanager
def staged(path: str | os.PathLike[str], model: Any = None) -> Iterator[str]:
    """Yields a local place to write `path`, and moves what is written there.

    After an error nothing is moved, nor where that is left to `model`'s chief.
    """
    local = local_path(path)
    if local and not file_utils.is_remote_path(local):
        with whole_files.staged(local) as own:
            yield own
        return
    parent, name = os.path.split(os.fspath(path).rstrip("/"))
    with whole_files.stage_in() as stage:
        yield os.path.join(stage, name)
        if local:  # Some mounts take a file only from its start to its end.
            with whole_files.staged(local) as own:
                _copy_all(stage, os.path.dirname(own))
        elif not left_to_chief(model, path):
            _copy_all(stage, parent)  # Object stores publish whole files.


def _copy_all(source: Path, target: str) -> None:
    for path in sorted(source.rglob("*"), key=lambda p: p.suffix == ".json"):
        place = file_utils.join(target, path.relative_to(source).as_posix())
        if path.is_dir():
            file_utils.makedirs(place)
        else:
            file_utils.copy(str(path), place)


def _lacks_folder(path: str) -> bool:
    """Whether a save is to fail: a folder that is missing may be unmounted."""
    local = local_path(path) or ""
    needs_one = local.endswith(
        (".keras", "weights.h5", "weights.json", ".tflite")
    )
    return needs_one and not os.path.isdir(os.path.dirname(local) or ".")


def whole_save(save: Callable[..., Any]) -> Callable[..., Any]:
    """Makes `save(model, filepath, ...)` replace files whole or not at all."""

    @functools.wraps(save)
    def wrapper(model: Any, filepath: Any, *args: Any, **kwargs: Any) -> Any:
        path = str(filepath)  # A cloud path's `os.fspath` can be its cache.
        if (
            not isinstance(filepath, (str, os.PathLike))
            or path.startswith("hf://")  # The Hub takes it as one commit.
            or (_lacks_folder(path) and not workers_of(model))
            or not kwargs.get("overwrite", True)  # It asks about that path.
        ):
            return save(model, filepath, *args, **kwargs)
        with staged(path, model) as own:
            try:
                return save(model, own, *args, **kwargs)
            except ValueError as error:  # It names the path that was given.
                error.args = tuple(
                    a.replace(own, path) if isinstance(a, str) else a
                    for a in error.args
                )
                raise

    return wrapper


def staged_export(path: Any, renames: bool = False) -> ContextManager[Any]:
    """Stages a local export. Other hosts may write parts of a remote one."""
    is_path = isinstance(path, (str, os.PathLike))
    if not is_path or file_utils.is_remote_path(path):
        return contextlib.nullcontext(path)
    if _lacks_folder(str(path)) and not renames:
        return contextlib.nullcontext(path)
    return whole_files.staged(path, renames)


def read_text(path: str) -> str | None:
    """A file's text, line ends and all. `None` for a pipe or a device."""
    if whole_files.is_special(local_path(path) or path):
        return None
    if not file_utils.exists(path):
        return ""
    with file_utils.File(path, "rb") as f:
        return f.read().decode(errors="surrogateescape")


def write_text(path: str, text: str, model: Any = None) -> None:
    """Replaces a file as a whole."""
    with staged(path, model) as own, open(own, "wb") as f:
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
    special = whole_files.is_special(local_path(path) or path)
    if special or not workers_of(model):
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
