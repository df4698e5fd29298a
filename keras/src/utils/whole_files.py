"""Replaces local files so that a failed save leaves the earlier ones.

A save goes to a hidden folder beside its target, the stage. Once all of it is
on the disk, it is renamed into place. A stage holds a locked file, by which a
later save can tell that its process has died.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import secrets
import shutil
import socket
import tempfile
import zlib
from pathlib import Path
from typing import IO
from typing import Iterator

if os.name == "posix":
    import fcntl

_PREFIX = ".staged-"
# What a file system answers that lacks a call, or a mount that refuses it.
_UNSUPPORTED = errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP
_REFUSED = *_UNSUPPORTED, errno.EACCES, errno.EPERM, errno.EROFS
_NO_RENAME = *_REFUSED, errno.EBUSY, errno.EEXIST, errno.EXDEV


@contextlib.contextmanager
def _ignoring(*numbers: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in numbers:
            raise


def _lock(file: IO[bytes], wait: bool = True) -> bool:
    """Whether this process now has `file` to itself, until it closes it."""
    if os.name == "posix":
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            return True
    return False


def sync(path: str | Path) -> None:
    """Returns once a file, or the list of a folder's files, is on the disk."""
    with _ignoring(*_REFUSED):
        handle = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def _uncache(path: Path) -> None:
    """Frees the memory that caches a file, for the one that replaces it."""
    if hasattr(os, "posix_fadvise") and path.is_file():
        with contextlib.suppress(OSError), open(path, "rb") as f:
            os.posix_fadvise(f.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def is_special(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a pipe or a device, which must not be replaced."""
    ordinary = os.path.isfile(path) or os.path.isdir(path)
    return os.path.exists(path) and not ordinary


def _is_open_here(path: str | os.PathLike[str]) -> bool:
    """Whether this process has `path` open for writing, as `tempfile` has.

    After a rename, such a handle would be left with the old file.
    """
    if os.name != "posix" or not os.path.isfile(path):
        return False
    with contextlib.suppress(OSError):
        wanted = os.stat(path)
        for handle in map(int, os.listdir("/dev/fd")):
            with contextlib.suppress(OSError):  # It has been closed since.
                if os.path.samestat(os.fstat(handle), wanted) and (
                    fcntl.fcntl(handle, fcntl.F_GETFL) & os.O_ACCMODE
                ):
                    return True
    return False


def is_staged(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a place that `staged` has given out."""
    folder = Path(path).parent
    return folder.name == "new" and folder.parent.name.startswith(_PREFIX)


def _own_prefix() -> str:
    return f"{_PREFIX}{zlib.crc32(socket.gethostname().encode()):08x}-"


def remove_stages(folder: str | Path) -> None:
    """Removes every stage in a folder to which nobody is saving."""
    for stage in Path(folder).glob(f"{_PREFIX}*"):
        shutil.rmtree(stage, ignore_errors=True)


def _remove_dead_stages(folder: Path) -> None:
    device = folder.stat().st_dev
    # On a network, another host's lock may not show.
    on_disk = os.path.exists(
        f"/sys/dev/block/{os.major(device)}:{os.minor(device)}"
    )
    prefix = _PREFIX if on_disk else _own_prefix()
    for name in os.listdir(folder):
        if not name.startswith(prefix):
            continue
        with contextlib.suppress(OSError):
            with open(folder / name / "lock", "r+b") as lock:
                dead = _lock(lock, wait=False) and lock.read()
            if dead:
                shutil.rmtree(folder / name)


@contextlib.contextmanager
def stage_in(folder: str | Path | None = None) -> Iterator[Path]:
    """Yields an empty folder in `folder`, or else among the temporary files."""
    folder = Path(folder or tempfile.gettempdir())
    if os.name == "posix":
        with contextlib.suppress(OSError):
            _remove_dead_stages(folder)
    stage = folder / (_own_prefix() + secrets.token_hex(6))
    # On Windows, a private folder's files would stay so when they leave it.
    stage.mkdir(0o700 if os.name == "posix" else 0o777)
    try:
        with open(stage / "lock", "wb", buffering=0) as lock:
            if _lock(lock):
                lock.truncate(1)  # An empty one is yet to be locked.
            (stage / "new").mkdir()
            yield stage / "new"
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _can_write(path: Path) -> bool:
    effective = os.access in os.supports_effective_ids
    return os.access(path, os.W_OK, effective_ids=effective)


def _can_stand_in(source: Path, target: Path) -> bool:
    """Gives `source` the owner and permissions of `target`, if it can."""
    if not target.exists():
        return True
    old, new = target.stat(), source.stat()
    # An empty file has nothing to lose, and whoever made it may have it open.
    if old.st_nlink > 1 or not old.st_size or is_special(target):
        return False
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        try:
            os.chown(source, old.st_uid, old.st_gid)
        except OSError:
            return False
    with contextlib.suppress(OSError):  # Some mounts have no permissions.
        shutil.copystat(target, source)
        os.utime(source)
    return True


def _overwrite(source: Path, target: Path) -> None:
    """Copies into a file that cannot be replaced, once there is room in it."""
    size = source.stat().st_size
    handle = os.open(
        target, os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o666
    )
    with open(handle, "wb") as old, open(source, "rb") as new:
        # Against another worker. The caller may hold an `flock` of its own.
        if os.name == "posix":
            with contextlib.suppress(OSError):
                fcntl.lockf(old, fcntl.LOCK_EX)
        before = os.fstat(handle).st_size
        if size > before and hasattr(os, "posix_fallocate"):
            try:
                with _ignoring(*_UNSUPPORTED, errno.ESPIPE, errno.ENODEV):
                    os.posix_fallocate(handle, before, size - before)
            except OSError:
                old.truncate(before)
                raise
        shutil.copyfileobj(new, old)
        if size < before:
            old.truncate()
    sync(target)


def _replace(source: Path, target: Path) -> None:
    target = target.resolve()  # A link is written through.
    if _can_stand_in(source, target):
        with _ignoring(*_NO_RENAME):
            os.replace(source, target)
            return
    _overwrite(source, target)


@contextlib.contextmanager
def _bridged(index: Path, shards: list[Path], parent: Path) -> Iterator[None]:
    """Has an index name links to the new shards while the old are replaced.

    Otherwise a kill would leave an index of some old and some new shards.
    """
    stage, text = index.parent.parent, index.read_text()
    links = {shard: parent / f".{shard.name}{stage.name}" for shard in shards}
    base = shards[0].name.rpartition("_")[0]  # A shard's number follows.
    with _ignoring(*_NO_RENAME, errno.ENAMETOOLONG):
        for shard, link in links.items():
            os.link(shard, link)
            text = text.replace(json.dumps(shard.name), json.dumps(link.name))
        (stage / "index").write_text(text)
        sync(stage / "index")
        _replace(stage / "index", parent / index.name)
        sync(parent)
        for link in parent.glob(f".*{_PREFIX}*"):  # Those of killed saves.
            name, _, owner = link.name[1:].rpartition(_PREFIX)
            in_use = stage.with_name(_PREFIX + owner).exists()
            if name.rpartition("_")[0] == base and not in_use:
                link.unlink(missing_ok=True)
    yield
    for link in links.values():
        with _ignoring(errno.ENOENT, errno.ENAMETOOLONG):
            link.unlink()


def listed_name(shard: str, weight_map: dict[str, str | list[str]]) -> str:
    """The name by which an index knows a shard: a link's, after a kill."""
    for listed in weight_map.values():
        for name in [listed] if isinstance(listed, str) else listed:
            if name.startswith(f".{shard}{_PREFIX}"):
                return name
    return shard


def _publish(stage: Path, parent: Path, renames: bool) -> None:
    # What says that the others are there comes last: an index, a graph.
    found = sorted(
        stage.rglob("*"), key=lambda p: (-len(p.parts), p.suffix == ".json", p)
    )
    targets = {path: parent / path.relative_to(stage) for path in found}
    links = [path for path in found if path.is_symlink()]
    found = [path for path in found if path not in links]
    files = [path for path in found if not path.is_dir()]
    for file in files:
        target = targets[file]
        protected = target.exists() and not _can_write(target)
        if target.is_dir() or (protected and not renames):
            os.close(os.open(target, os.O_WRONLY))  # Raises, with the reason.
        sync(file)
    folders = {parent, *(targets[path] for path in found if path.is_dir())}
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        sharded = len(files) > 1 and files[-1].name.endswith("weights.json")
        if sharded and targets[files[-1]].exists():
            stack.enter_context(_bridged(files[-1], files[:-1], parent))
        for link in links:  # A layer's `save_assets` can make one.
            targets[link].unlink(missing_ok=True)
            targets[link].symlink_to(os.readlink(link))
        for file in files:
            (shutil.move if renames else _replace)(file, targets[file])
        for folder in folders | {targets[f].resolve().parent for f in files}:
            sync(folder)


@contextlib.contextmanager
def staged(
    path: str | os.PathLike[str], renames: bool = False
) -> Iterator[str]:
    """Yields a place to write `path`, and moves what is written there.

    That may be a file, a folder, or shards beside `path`. After an error,
    nothing is moved. A writer that `renames` its own files into place does not
    write through links or heed modes, so then this does not either.
    """
    if is_special(path) or is_staged(path) or _is_open_here(path):
        yield os.fspath(path)
        return
    parent, name = Path(path).absolute().parent, Path(path).absolute().name
    if name in ("", ".."):
        parent, name = Path(path).resolve(), ""
    # A rename cannot leave its file system.
    real = Path(path).resolve()
    home = next(p for p in (real, *real.parents) if p.is_dir())
    _uncache(real)
    with contextlib.ExitStack() as stack:
        stage = None
        with _ignoring(*_REFUSED):
            stage = stack.enter_context(stage_in(home))
        stage = stage or stack.enter_context(stage_in())
        yield os.path.join(stage, name)
        _publish(stage, parent, renames)
