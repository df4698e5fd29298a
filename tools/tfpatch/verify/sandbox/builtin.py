"""Leads `open` and the functions of `os` into the view, and with them `pathlib` and `shutil`."""

import contextlib
import errno
import functools
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from stat import S_ISDIR, S_ISLNK, S_ISREG
from typing import Any

from tfpatch.verify.sandbox.view import Use, View, within

# What each function does to its first argument, and whether it follows a link there.
_USES = {
    (Use.READ, True): "stat access listdir statvfs getxattr listxattr",
    (Use.READ, False): "lstat readlink",
    (Use.CREATE, False): "mkdir mkfifo mknod",
    (Use.RENAME, False): "remove unlink rmdir",
    (Use.EDIT, True): "chdir chmod chown utime truncate setxattr removexattr",
    (Use.EDIT, False): "lchown",
}
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_LIBRARIES = tuple(f"{prefix}/lib/python" for prefix in (sys.prefix, sys.base_prefix))
_opened: dict[int, str] = {}  # The script's name for each descriptor.


class _Builtin:
    """Like a function in C, it does not bind as a method, and is pickled by its name."""

    autograph_info__ = None  # AutoGraph leaves it as it is.

    def __init__(self, view: View, original: Any, around: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original)
        self._view, self._around = view, around

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._view.busy:
            return self.__wrapped__(*args, **kwargs)
        return self._around(self.__wrapped__, *args, **kwargs)

    def __reduce__(self) -> str:
        return self.__name__


class _Entry:
    """An `os.DirEntry` that shows what a link of ours stands for."""

    def __init__(self, name: Any, path: Any, whole: Any) -> None:
        self.name, self.path, self._whole = name, path, whole

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self._whole, follow_symlinks=follow_symlinks)

    def _is(self, kind: Callable[[int], bool], *, follow_symlinks: bool = True) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return kind(self.stat(follow_symlinks=follow_symlinks).st_mode)
        return False

    is_dir = functools.partialmethod(_is, S_ISDIR)
    is_file = functools.partialmethod(_is, S_ISREG)
    is_symlink = functools.partialmethod(_is, S_ISLNK, follow_symlinks=False)

    def is_junction(self) -> bool:
        return False

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino


class _Entries(contextlib.ExitStack, Iterator[_Entry]):
    def __init__(self, entries: Iterator[_Entry]) -> None:
        super().__init__()
        self._entries = entries

    def __next__(self) -> _Entry:
        return next(self._entries)


def _whole_path(path: Any, folder: int | None = None) -> str:
    """`path` as text. It may be a descriptor, or relative to that of a folder."""
    if isinstance(path, int):
        return _opened.get(path) or os.readlink(f"/proc/self/fd/{path}")
    return os.path.join("" if folder in (None, -1) else _whole_path(folder), os.fsdecode(path))


def open_file(original: Any, file: Any, *args: Any, **kwargs: Any) -> Any:
    if len(args) < 7 and not kwargs.get("opener"):  # With an opener, the file keeps its name.
        kwargs["opener"] = lambda path, flags: os.open(path, flags, 0o666)
    return original(file, *args, **kwargs)


def _replacements(view: View) -> dict[str, Callable[..., Any]]:
    def locate(path: Any, use: Use, follow: bool, folder: int | None, cache: bool = True) -> Any:
        if isinstance(path, int) or not (path := os.fspath(path)):
            return path
        text = _whole_path(path, folder)
        if use is Use.READ and text.startswith(_LIBRARIES):  # Keeps imports quick.
            return path
        place = view.locate(text, use, follow, cache)
        return os.fsencode(place) if isinstance(path, bytes) else place

    def one(use: Use, follow: bool, original: Any, /, path: Any = ".", *args: Any, **k: Any) -> Any:
        path = "." if path is None else path
        place = locate(path, use, k.get("follow_symlinks", follow), k.get("dir_fd"))
        try:
            return original(place, *args, **k)
        except OSError as error:
            error.filename = path if isinstance(path, int) else os.fspath(path)
            raise

    def os_open(original: Any, /, path: Any, flags: int, *args: Any, **kwargs: Any) -> int:
        follow = not flags & (os.O_NOFOLLOW | os.O_EXCL)
        place = locate(path, Use.READ, follow, kwargs.get("dir_fd"))
        with view.literally():
            is_folder, is_file = os.path.isdir(place), os.path.isfile(place)
        if flags & os.O_EXCL and not is_folder:
            use = Use.CREATE
        elif flags & WRITING:
            use = Use.EDIT if is_folder or (is_file and not flags & os.O_TRUNC) else Use.REWRITE
        else:
            use = Use.READ
        descriptor: int = one(use, follow, original, path, flags, *args, **kwargs)
        _opened[descriptor] = os.path.join(os.getcwd(), _whole_path(path, kwargs.get("dir_fd")))
        return descriptor

    def rename(original: Any, /, src: Any, dst: Any, **folders: Any) -> None:
        source = locate(src, Use.RENAME, False, folders.get("src_dir_fd"))
        cache = not within(os.fsdecode(source), [view.root])  # Our links stay in scratch space.
        target = locate(dst, Use.RENAME, False, folders.get("dst_dir_fd"), cache)
        with view.literally():
            try:
                original(source, target)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                shutil.move(source, target)

    def link(original: Any, /, src: Any, dst: Any, **kwargs: Any) -> None:
        source = locate(src, Use.EDIT, True, kwargs.get("src_dir_fd"))
        original(source, locate(dst, Use.CREATE, False, kwargs.get("dst_dir_fd")))

    def symlink(original: Any, /, src: Any, dst: Any, *_: Any, **kwargs: Any) -> None:
        original(src, locate(dst, Use.CREATE, False, kwargs.get("dir_fd")))

    def scandir(original: Any, /, path: Any = ".") -> Any:
        path = "." if path is None else path
        given = "" if isinstance(path, int) else os.fspath(path)
        whole = os.path.join(os.getcwd(), _whole_path(path))
        names = os.listdir(whole if isinstance(path, int) else path)
        return _Entries(
            _Entry(name, os.path.join(given, name), os.path.join(whole, os.fsdecode(name)))
            for name in names
        )

    simple = {n: functools.partial(one, *how) for how, ns in _USES.items() for n in ns.split()}
    return simple | {
        "open": os_open,
        "rename": rename,
        "replace": rename,
        "link": link,
        "symlink": symlink,
        "scandir": scandir,
        "getcwd": lambda original: view.name(original()),
        "getcwdb": lambda _: os.fsencode(os.getcwd()),
    }


def install(view: View) -> None:
    pairs = [(getattr(os, name, None), around) for name, around in _replacements(view).items()]
    new = {id(f): _Builtin(view, f, around) for f, around in [*pairs, (open, open_file)] if f}
    for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        able |= {new[id(function)] for function in able if id(function) in new}
    # Modules keep these under names of their own, and so does a class of Python 3.10's pathlib.
    accessor = getattr(sys.modules.get("pathlib"), "_NormalAccessor", None)
    for owner in [*sys.modules.values(), accessor]:
        for name, value in [*getattr(owner, "__dict__", {}).items()]:
            if id(value) in new:
                setattr(owner, name, new[id(value)])
    os.chdir(os.getcwd())
