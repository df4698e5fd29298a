"""Runs git on one repository."""

import io
import os
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from tfpatch import Error, warn

# Set when tfpatch runs from a git hook, and would point at the hook's repository.
_REDIRECTIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")

# A commit's message, and the files that it adds or replaces.
Commit = tuple[str, Mapping[str, bytes]]


class Git:
    def __init__(self, folder: Path, **env: str) -> None:
        if shutil.which("git") is None:
            raise Error("this command needs git, which is not on PATH")
        self.folder = folder
        self._env = {k: v for k, v in os.environ.items() if k not in _REDIRECTIONS} | env

    def run(self, *args: str, stdin: bytes = b"") -> "subprocess.CompletedProcess[bytes]":
        command = ["git", "-C", str(self.folder), "-c", "core.quotepath=off", *args]
        return subprocess.run(command, input=stdin, capture_output=True, env=self._env, check=False)

    def _output(self, *args: str, stdin: bytes) -> bytes:
        done = self.run(*args, stdin=stdin)
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip()
            raise Error(f"git {args[0]} failed in {self.folder}: {reason}")
        return done.stdout

    def __call__(self, *args: str, stdin: bytes = b"") -> str:
        return self._output(*args, stdin=stdin).decode(errors="replace").rstrip()

    def succeeds(self, *args: str) -> bool:
        return not self.run(*args).returncode

    def log(self, placeholders: str, *args: str) -> str:
        return self("log", "--no-show-signature", f"--format={placeholders}", *args, "--")

    def read_all(self, commit: str, paths: Collection[str]) -> dict[str, bytes]:
        """Those of `paths` that are files in `commit`."""
        names = "".join(f"{commit}:{path}\n" for path in paths)
        answers = io.BytesIO(self._output("cat-file", "--batch", stdin=names.encode()))
        files = {}
        for path in paths:
            *_, kind, size = answers.readline().split()
            if size.isdigit():  # Not "missing" or "submodule".
                data = answers.read(int(size) + 1)[:-1]
                if kind == b"blob":
                    files[path] = data
        return files

    def read(self, commit: str, path: str) -> bytes | None:
        return self.read_all(commit, [path]).get(path)

    def is_top_level(self) -> bool:
        """Whether the folder is a repository itself, rather than inside one."""
        return (self.folder / ".git").exists() and self.succeeds("rev-parse", "HEAD")

    def dirty(self) -> list[str]:
        return [line[3:] for line in self("status", "--porcelain", "-unormal").splitlines()]

    def commit(self, parent: str | None, commits: Sequence[Commit]) -> str:
        """Makes commits aside, touching neither a ref, the index nor the work tree."""
        signed = self("config", "--type=bool", "--default=false", "commit.gpgsign") == "true"
        options = ["--gpg-sign"] if signed else []
        with tempfile.TemporaryDirectory(prefix="tfpatch-") as scratch:
            git = Git(self.folder, GIT_INDEX_FILE=str(Path(scratch, "index")))
            git("read-tree", parent or "--empty")
            for message, files in commits:
                staged = git("ls-files", "--stage", "--", *files).splitlines()
                modes = {line.split("\t")[1]: line[:6] for line in staged}
                entries = ""
                for path, data in files.items():
                    blob = git("hash-object", "-w", "--stdin", stdin=data)
                    entries += f"{modes.get(path, '100644')} {blob}\t{path}\n"
                git("update-index", "--index-info", stdin=entries.encode())
                tree, parents = git("write-tree"), ["-p", parent] if parent else []
                parent = git("commit-tree", tree, *parents, *options, stdin=message.encode())
        assert parent
        return parent

    def switch(self, branch: str, commit: str) -> None:
        """Puts `branch` at `commit` and checks it out, unless that would overwrite any file."""
        # `switch -C` would move it even under another worktree that is on it, or rebasing it.
        ref = f"refs/heads/{branch}"
        if self("branch", "--show-current") != branch and self.succeeds("show-ref", ref):
            probe = self.run("branch", "--force", "--no-track", branch, ref)
            if probe.returncode:
                reason = probe.stderr.decode(errors="replace").strip()
                raise Error(f"the branch {branch} is in use, as by another worktree: {reason}")
        done = self.run("switch", "--quiet", "--no-overwrite-ignore", "-C", branch, commit)
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip()
            at = self.run("rev-parse", "HEAD", "--abbrev-ref", "HEAD").stdout.decode().split()
            if at != [commit, branch]:
                raise Error(f"git cannot switch to {branch} in {self.folder}: {reason}")
            warn(f"{branch} is checked out, but the post-checkout hook failed. {reason}")
