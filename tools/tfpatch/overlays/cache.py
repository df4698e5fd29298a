"""Where overlays lie: whole, compiled, readable by every user and writable by one."""

import contextlib
import marshal
import os
import stat
import sys
import tempfile
from collections.abc import Mapping
from importlib import util
from pathlib import Path

from tfpatch import Error, warn
from tfpatch.overlays import memo
from tfpatch.overlays.overlay_hook import COPY

_SHARED = Path("/tmp")


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        with contextlib.suppress(FileExistsError):  # Then it is not ours to open up.
            folder.mkdir(0o755)
            folder.chmod(0o755)  # Whatever the umask.


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def _write(path: Path, data: bytes) -> None:
    """A file appears whole, so no lock is needed."""
    _make_folder(path.parent)
    part = path.with_name(f"{os.urandom(8).hex()}-part")
    try:
        part.touch(0o644)
        part.chmod(0o644)
        part.write_bytes(data)
        os.replace(part, path)
    except PermissionError:
        if _read(path) != data:  # On Windows, another process may have written and opened it.
            raise
    finally:
        part.unlink(missing_ok=True)


def fill(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Writes what is missing or damaged."""
    for name, data in contents.items():
        if _read(folder / name) != data:
            _write(folder / name, data)


def _bytecode(folder: Path, contents: Mapping[str, bytes]) -> dict[str, bytes]:
    """The modules' .pyc files (PEP 552, checked by hash): those in `folder` if they are whole."""
    compiled = {}
    for name, source in contents.items():
        parent, _, file = name.rpartition("/")
        if not parent or not file.endswith(".py"):
            continue
        pyc = f"{parent}/__pycache__/{file[:-3]}.{sys.implementation.cache_tag}.pyc"
        header = util.MAGIC_NUMBER + b"\3\0\0\0" + util.source_hash(source)
        data = _read(folder / pyc) or b""
        # Python ignores what follows the code, so that is the place for a checksum.
        if not data.startswith(header) or data[-8:] != util.source_hash(data[:-8]):
            try:
                code = compile(source, folder / name, "exec", dont_inherit=True, optimize=0)
            except (SyntaxError, ValueError):
                continue  # Its import will say so.
            data = header + marshal.dumps(code)
            data += util.source_hash(data)
        compiled[pyc] = data
    return compiled


def _is_public(folder: Path) -> bool:
    ways = {*folder.parents, folder.resolve(), *folder.resolve().parents}
    return all(way.stat().st_mode & 0o011 == 0o011 for way in ways)


def _is_roots(folder: Path) -> bool:
    """Whether no other user can replace what root puts in `folder`, a path without links."""
    ways = map(os.stat, (folder, *folder.parents))
    return all(not w.st_uid and (w.st_mode & stat.S_ISVTX or not w.st_mode & 0o022) for w in ways)


def _temporary(parent: Path) -> Path:
    folder = parent / f"tfpatch-{os.urandom(8).hex()}"
    _make_folder(folder)  # `mkdtemp` would keep other users out, on Windows for good.
    return folder


def _copy_for_others(folder: Path, contents: Mapping[str, bytes]) -> Path | None:
    """Root's commands can drop to a user who cannot enter /root, and Python would not say so."""
    for parent in (Path(tempfile.gettempdir()).resolve(), _SHARED.resolve()):
        with contextlib.suppress(OSError):
            if not (_is_public(parent) and _is_roots(parent)):
                continue
            copy = parent / "tfpatch-root" / folder.name
            _make_folder(copy.parent)
            found = copy.parent.lstat()
            if found.st_uid or found.st_mode != stat.S_IFDIR | 0o755:  # Someone else made it.
                copy = _temporary(parent)
            fill(copy, contents)
            return copy
    warn(f"other users cannot read {folder}, so they would run stock code; set TFPATCH_CACHE")
    return None


def store(name: str, contents: Mapping[str, bytes]) -> Path:
    """A folder of that name, if possible, with these contents."""
    cache = memo.cache_folder()
    if os.pathsep in str(cache):
        raise Error(f"PYTHONPATH cannot hold {cache}; set TFPATCH_CACHE to another folder")
    folder = cache / name
    try:
        cache.parent.mkdir(0o700, parents=True, exist_ok=True)  # As XDG asks for ~/.cache.
        _make_folder(folder)
        fill(folder, files := {**contents, **_bytecode(folder, contents)})
    except OSError as error:  # Many containers have no home that can be written to.
        folder = _temporary(Path(tempfile.gettempdir()))
        warn(f"cannot write to {cache} ({error.strerror}), so using {folder}; set TFPATCH_CACHE")
        fill(folder, files := {**contents, **_bytecode(folder, contents)})
    closed = os.name == "posix" and os.geteuid() == 0 and not _is_public(folder)
    if closed and (copy := _copy_for_others(folder, files)):
        fill(folder, {COPY: os.fsencode(copy)})
    elif (folder / COPY).exists():  # The place of an earlier copy may be another user's by now.
        (folder / COPY).unlink(missing_ok=True)
    return folder
