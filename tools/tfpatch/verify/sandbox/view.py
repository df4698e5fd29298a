"""The file system as the script sees it: the real one, with its own changes in scratch space.

A folder that the script changes is mirrored under `root` by a folder of links to its real entries.
Removing or renaming a file then touches only a link, and a file is copied when it is written to.
The working folder is always mirrored and is the process's own, so relative paths need no help.
"""

import contextlib
import enum
import errno
import fcntl
import os
import shutil
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_MARK = "/./."  # Starts the target of a link of ours.
_MOST_LINKS = 40


class Use(enum.Enum):
    READ = enum.auto()
    CREATE = enum.auto()  # Fails if it exists.
    RENAME = enum.auto()  # Or remove: only its entry in the folder changes.
    REWRITE = enum.auto()
    EDIT = enum.auto()  # For a folder, its entries.
    EDIT_TREE = enum.auto()


class _Step(NamedTuple):
    name: str  # As the script knows it.
    mirror: str  # Where it is, or would be, in scratch space.
    place: str  # Where it is.


def within(path: str, folders: Sequence[str]) -> bool:
    return f"{path}/".startswith(tuple(f"{folder.rstrip('/')}/" for folder in folders))


def _target(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def _stands_for(path: str) -> str:
    """The real path, if this is a link of ours."""
    target = _target(path)
    return target.removeprefix(_MARK) if target.startswith(_MARK) else ""


def _mirror(path: str) -> None:
    """Replaces a link of ours to a folder by a folder of such links."""
    if (real := _stands_for(path)) and os.path.isdir(real) and not os.path.islink(real):
        os.mkdir(made := f"{path}.tfpatch")
        with contextlib.suppress(PermissionError):
            for name in os.listdir(real):
                os.symlink(_MARK + os.path.join(real, name), os.path.join(made, name))
        os.unlink(path)
        os.rename(made, path)


class View:
    """Args:
    root: Where the mirrors go. All processes of a run share it.
    free: Folders that are written to directly.
    caches: Folders in which new files are real, and old ones are kept like any other.
    """

    def __init__(self, root: str, free: Sequence[str], caches: Sequence[str]) -> None:
        self.root, self.free, self.caches = root, [*free, "/proc"], caches
        self._downloads: list[str] = []
        self._changed: set[str] = set()
        self._thread = threading.local()
        with contextlib.suppress(FileExistsError):
            os.symlink(f"{_MARK}/", root)

    @property
    def busy(self) -> bool:
        """Whether this thread's calls are the view's own, and so are meant literally."""
        return getattr(self._thread, "busy", False)

    @contextlib.contextmanager
    def literally(self) -> Iterator[None]:
        before, self._thread.busy = self.busy, True
        try:
            yield
        finally:
            self._thread.busy = before

    def name(self, path: str) -> str:
        """What the script calls a path that may be a mirror's."""
        return (path[len(self.root) :] or "/") if within(path, [self.root]) else path

    def changed_folders(self) -> list[str]:
        """Those in which any process of the run has written, or may have."""
        with self.literally(), open(f"{self.root}.changed", "rb") as file:
            return os.fsdecode(file.read()).split("\0")[:-1]

    def _walk(self, path: str, follow: bool) -> list[_Step]:
        whole = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
        todo, links = self.name(whole).split("/")[::-1], 0
        trail = [_Step("/", self.root, _stands_for(self.root) or self.root)]
        while todo:
            if (part := todo.pop()) in ("", ".", ".."):
                trail = trail[:-1] if part == ".." and trail[1:] else trail
                continue
            name, mirror, place = (os.path.join(each, part) for each in trail[-1])
            if name in self.free:
                mirror = place = name
            elif place == mirror and not os.path.lexists(place) and self._unlisted(name):
                os.symlink(_MARK + name, mirror)
            place = _stands_for(place) or place
            if (todo or follow) and not within(name, ["/proc"]) and (target := _target(place)):
                if (links := links + 1) > _MOST_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
                trail = trail[:1] if os.path.isabs(target) else trail
                todo += self.name(target).split("/")[::-1]
            else:
                trail.append(_Step(name, mirror, place))
        return trail

    @staticmethod
    def _unlisted(name: str) -> bool:
        """Whether it exists without showing in its folder, as other users' homes may."""
        hidden = not os.access(os.path.dirname(name), os.R_OK)
        return os.path.ismount(name) or (hidden and os.path.lexists(name))

    def locate(self, path: str, use: Use, follow: bool = True, cache: bool = True) -> str:
        """The path on which to do what the script means to do on `path`."""
        with self.literally():
            trail = self._walk(path, follow)
            place = trail[-1].place
            exists = os.path.lexists(place)
            if use is Use.READ or (use is Use.CREATE and exists):
                return place
            if cache and within(place, self._downloads if exists else self.caches):
                self._downloads += [place] * (not within(place, self._downloads))
                return place
            is_device = exists and not (os.path.isfile(place) or os.path.isdir(place))
            if is_device and use is Use.REWRITE:
                return place
            with open(f"{self.root}.changed", "ab", buffering=0) as log:
                fcntl.flock(log, fcntl.LOCK_EX)
                folder = trail[-1 if os.path.isdir(place) else -2].name
                if not within(folder, [*self._changed, *self.free]):
                    self._changed.add(folder)
                    log.write(os.fsencode(folder) + b"\0")
                self._prepare(trail, use)
            return trail[-1].mirror

    @staticmethod
    def _prepare(trail: list[_Step], use: Use) -> None:
        for step in trail:
            _mirror(step.mirror)
        path = trail[-1].mirror
        if use is Use.EDIT_TREE:
            for folder, inner, _ in os.walk(path):
                for name in inner:
                    _mirror(os.path.join(folder, name))
        if use is not Use.RENAME and (real := _stands_for(path)):
            source = os.devnull if use is Use.REWRITE or not os.path.isfile(real) else real
            shutil.copyfile(source, made := f"{path}.tfpatch")
            shutil.copystat(real, made)
            os.replace(made, path)
