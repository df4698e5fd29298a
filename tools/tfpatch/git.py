"""Runs git on one repository."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from tfpatch import Error

# Set when tfpatch runs from a git hook, and would point at the hook's repository.
_REDIRECTIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


class Git:
    def __init__(self, folder: Path, env: Mapping[str, str] | None = None) -> None:
        if shutil.which("git") is None:
            raise Error("this command needs git, which is not on PATH")
        self.folder = folder
        self._env = {k: v for k, v in os.environ.items() if k not in _REDIRECTIONS}
        self._env.update(env or {})

    def _run(self, args: Sequence[str], stdin: bytes) -> "subprocess.CompletedProcess[bytes]":
        command = ["git", "-C", str(self.folder), "-c", "core.quotepath=off", *args]
        return subprocess.run(command, input=stdin, capture_output=True, env=self._env, check=False)

    def __call__(self, *args: str, stdin: bytes = b"") -> str:
        done = self._run(args, stdin)
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip()
            raise Error(f"git {args[0]} failed in {self.folder}: {reason}")
        return done.stdout.decode(errors="replace").rstrip()

    def succeeds(self, *args: str) -> bool:
        return not self._run(args, b"").returncode

    def read(self, commit: str, path: str) -> bytes | None:
        done = self._run(["cat-file", "blob", f"{commit}:{path}"], b"")
        return None if done.returncode else done.stdout

    def is_top_level(self) -> bool:
        """Whether the folder is a repository itself, rather than inside one."""
        return (self.folder / ".git").exists() and self.succeeds("rev-parse", "HEAD")

    def dirty(self) -> list[str]:
        return [line[3:] for line in self("status", "--porcelain", "-unormal").splitlines()]
