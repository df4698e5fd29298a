"""A git checkout of TensorFlow or Keras 3."""

import re
from pathlib import PurePosixPath

from packaging.version import Version

from tfpatch import Error
from tfpatch.checkouts.git import Git
from tfpatch.series import diff
from tfpatch.series.plan import Files

# How far back a release tag, or a commit of ours, is looked for. All of history takes seconds.
HISTORY = 1000

# Project -> a file that marks its checkout, the file with its version, and how to find that.
_PROJECTS = {
    "tensorflow": ("tensorflow/python/ops/init_ops.py", "RELEASE.md", rb"# Release (\d+\.\d+)"),
    "keras": (
        "keras/src/initializers/random_initializers.py",
        "keras/src/version.py",
        rb'__version__ = "(\d+\.\d+)',
    ),
}


def recognise(git: Git, commit: str = "HEAD") -> tuple[str, Version]:
    """The project, and the release that it is heading for."""
    if git.is_top_level():
        for name, (marker, file, pattern) in _PROJECTS.items():
            files = git.read_all(commit, [marker, file])
            if marker in files and (version := re.search(pattern, files.get(file, b""))):
                return name, Version(version[1].decode())
    raise Error(f"{git.folder} is not the top of a TensorFlow or Keras 3 git checkout")


class Tree:
    """The files of a commit, and edits to them that are kept in memory."""

    def __init__(self, git: Git, commit: str) -> None:
        self._git, self._commit = git, commit
        self._files: dict[str, bytes | None] = {}
        self._changed: Files = {}
        self._plain: set[str] = set()

    def get(self, path: str) -> bytes | None:
        if path not in self._files:
            self._files[path] = self._git.read(self._commit, path)
        return self._files[path]

    def text(self, path: str) -> str | None:
        data = self.get(path)
        return None if data is None else diff.text(self._git.folder / path, data)

    def check_plain(self, *paths: str) -> None:
        """Refuses what lies in another repository or behind a link: a commit would replace that."""
        ways = {str(way) for path in paths for way in (path, *PurePosixPath(path).parents[:-1])}
        if ways := ways - self._plain:
            for line in self._git("ls-tree", self._commit, "--", *ways).splitlines():
                if kind := {"120000": "a symbolic link", "160000": "a submodule"}.get(line[:6]):
                    place = self._git.folder / line.partition("\t")[2]
                    raise Error(f"{place} is {kind}, and a fix has to change what it holds")
            self._plain |= ways

    def put(self, path: str, data: bytes) -> None:
        if data != self.get(path):
            self.check_plain(path)
            self._files[path] = self._changed[path] = data

    def write(self, path: str, text: str, like: str = "") -> None:
        """Keeps the file's line ends. A new file gets those of the file `like`."""
        model = self.get(path) or (self.get(like) if like else None)
        self.put(path, diff.with_line_ends_of(model or b"", text.encode()))

    def take_changes(self) -> Files:
        """The files that were edited since the last call."""
        changed, self._changed = self._changed, {}
        return changed
