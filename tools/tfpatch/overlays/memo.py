"""Remembers the overlay that `activate()` made, for as long as no file that it rests on changes.

Working the overlay out takes a twentieth of TensorFlow's import, so this needs none of the tool.
"""

import json
import os
import sys
import zlib
from collections.abc import Iterable
from importlib import util
from pathlib import Path

from tfpatch.overlays.overlay_hook import with_copy


def cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("TFPATCH_CACHE") or Path(caches, "tfpatch")).absolute()


def _file(series: str | os.PathLike[str] | None) -> Path:
    key = ascii((sys.executable, __file__, series and os.path.abspath(series)))
    return cache_folder() / f"{zlib.crc32(key.encode()):08x}.json"


def _state(paths: Iterable[str], tops: Iterable[str]) -> list[object]:
    stats = [[s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns] for s in map(os.stat, paths)]
    return [*stats, *(getattr(util.find_spec(top), "origin", None) for top in tops)]


def remember(
    series: str | os.PathLike[str] | None, overlay: Path, inputs: Iterable[Path], tops: list[str]
) -> None:
    """`inputs` are the files and folders that were read; `tops` the packages looked for."""
    tool, rooms = Path(__file__).parents[1], ("series", "installed", "overlays", "workers")
    files = [*inputs, *(path for room in rooms for path in tool.glob(f"{room}/*.py"))]
    files += [path for folder in with_copy(str(overlay)) for path in Path(folder).glob("**/*.*")]
    paths = [str(path.absolute()) for path in files]
    _file(series).touch(0o644)  # It names code to run, so no umask may open it to others.
    _file(series).write_text(json.dumps([str(overlay), paths, tops, _state(paths, tops)]))


def recall(series: str | os.PathLike[str] | None) -> Path | None:
    """The overlay, unless something has changed or one of the packages is imported already."""
    try:
        overlay, paths, tops, state = json.loads(_file(series).read_bytes())
        current = sys.modules.keys().isdisjoint(tops) and state == _state(paths, tops)
    except (OSError, ValueError):  # Also a memo that is being written.
        return None
    return Path(overlay) if current else None
