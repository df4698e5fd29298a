"""`tfpatch edit`: the touched files as a throwaway repository, one commit per patch."""

import hashlib
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from packaging.version import Version

from tfpatch import Error, diff, download, installed, plan, wheel
from tfpatch.git import Git
from tfpatch.series import Series, escapes

TRAILER = "Patch-File: "
REJECTED = ".rej"
_STATE = Path(".git", "tfpatch.json")


@dataclass
class State:
    """What a workspace remembers, to tell unsaved work from saved on either side."""

    releases: dict[str, str]  # Distribution -> version.
    owners: dict[str, str]  # Path -> distribution, for the files of the first commit.
    saved_head: str
    digests: dict[str, str]  # Of the series' files, when last read or written.

    @staticmethod
    def load(folder: Path) -> "State":
        try:
            return State(**json.loads((folder / _STATE).read_text()))
        except (OSError, ValueError, TypeError):
            raise Error(f"{folder} is not a folder that `tfpatch edit` made") from None

    def save(self, folder: Path) -> None:
        (folder / _STATE).write_text(json.dumps(asdict(self)))

    def plans(self, series: Series) -> list[plan.Plan]:
        return [plan.make(series, name, Version(v)) for name, v in self.releases.items()]


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def files_for(folder: Path, install: installed.Install) -> plan.Files:
    """The working copies of an installed distribution's files, committed or not."""
    state, todo = State.load(folder), install.plan
    if todo.distribution not in state.releases:
        return install.files
    if state.releases[todo.distribution] != str(todo.version):
        laid_out = state.releases[todo.distribution]
        raise Error(f"{folder} holds {todo.distribution} {laid_out}, but {todo} is installed")
    top = folder / todo.targets[0].split("/")[0]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in top.rglob("*.py")}


def _stock(
    series: Series, sources: Sequence[str], extra: Sequence[str]
) -> list[tuple[plan.Plan, plan.Files]]:
    found = []
    if sources:
        with download.wheels(series, sources) as wheels:
            for source in wheels:
                with wheel.official(series, source) as w:
                    more = {p: w.archive.read(p) for p in extra if p in w.archive.members}
                    found.append((w.plan, more | w.files))
    else:
        for i in installed.find(series):
            # Files that the series no longer fits are what `edit` is for.
            files = i.stock() if i.note else i.plan.peel(i.files)[0]
            own = [p for p in extra if p.split("/")[0] == i.plan.targets[0].split("/")[0]]
            more = {p: (i.root / p).read_bytes() for p in own if (i.root / p).is_file()}
            found.append((i.plan, more | files))
    for path in extra:
        if escapes(path) or not any(path in files for _, files in found):
            raise Error(f"none of these releases has the file {path}")
    paths_seen = [path for _, files in found for path in files]
    if len(set(paths_seen)) != len(paths_seen):
        raise Error("two of these releases share files; edit one release of a package at a time")
    return [(t, {p: d.replace(b"\r\n", b"\n") for p, d in fs.items()}) for t, fs in found]


def _apply_what_fits(step: plan.Step, files: Mapping[str, bytes]) -> plan.Files:
    changed = dict(step.modules)
    for path, hunks in step.hunks.items():
        fitting: list[diff.Hunk] = []
        for hunk in hunks:
            try:
                changed[path] = diff.apply(files.get(path, b""), [*fitting, hunk])
                fitting.append(hunk)
            except diff.Misfit:
                continue
        if rejected := [hunk for hunk in hunks if hunk not in fitting]:
            header = f"These hunks of {step.patch.name} do not fit."
            changed[f"{path}.{step.patch.name}{REJECTED}"] = diff.render(header, rejected).encode()
    return changed


def _commit(git: Git, files: Mapping[str, bytes], message: str) -> None:
    for path, data in files.items():
        (git.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (git.folder / path).write_bytes(data)
    git("add", "--all", "--force")
    git("commit", "--quiet", "--allow-empty", "--no-verify", "--file=-", stdin=message.encode())


def _lay_out(series: Series, git: Git, stock: Sequence[tuple[plan.Plan, plan.Files]]) -> list[str]:
    """Makes the commits, and returns the files of rejected hunks."""
    git("init", "--quiet")
    # A header may have lines that start with "#".
    settings = {"core.autocrlf": "false", "commit.gpgsign": "false", "commit.cleanup": "scissors"}
    for key, value in {"user.name": "tfpatch", "user.email": "tfpatch@localhost"}.items():
        if not git.succeeds("config", key):
            settings[key] = value
    for key, value in settings.items():
        git("config", key, value)
    (git.folder / ".git/info").mkdir(exist_ok=True)
    (git.folder / ".git/info/exclude").write_text("__pycache__/\n")

    files = {path: data for _, own in stock for path, data in own.items()}
    _commit(git, files, "Official " + ", ".join(str(todo) for todo, _ in stock))
    git("tag", "--no-sign", "official")
    sources = []
    for step in (step for todo, _ in stock for step in todo.steps):
        changed = _apply_what_fits(step, files)
        files |= changed
        _commit(git, changed, f"{step.variant.header}\n\n{TRAILER}{step.variant.file}\n")
        sources += [step.variant.file, *step.patch.modules]
    State(
        releases={todo.distribution: str(todo.version) for todo, _ in stock},
        owners={path: todo.distribution for todo, own in stock for path in own},
        saved_head=git("rev-parse", "HEAD"),
        digests={path: digest(series.read(path)) for path in sources},
    ).save(git.folder)
    return [path for path in files if path.endswith(REJECTED)]


def _refuse_if_unsaved(git: Git) -> None:
    state = State.load(git.folder)
    tips = set(git("for-each-ref", "--format=%(objectname)", "refs/heads", "refs/stash").split())
    if git.dirty() or tips | {git("rev-parse", "HEAD")} != {state.saved_head}:
        raise Error(
            f"{git.folder} has work that is not saved; commit it and run `tfpatch refresh`, "
            "or delete the folder to drop it"
        )


def _retry_writable(function: Callable[..., object], path: str, _: object) -> None:
    os.chmod(path, stat.S_IWRITE)  # Windows cannot delete git's read-only objects.
    function(path)


def edit(series: Series, folder: Path, sources: Sequence[str], extra: Sequence[str]) -> int:
    git = Git(folder)
    if folder.exists() and any(folder.iterdir()):
        _refuse_if_unsaved(git)
    stock = _stock(series, sources, extra)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".tfpatch-", dir=folder.parent) as scratch:
        fresh = Path(scratch, "edit")
        fresh.mkdir()
        rejected = _lay_out(series, Git(fresh), stock)
        if folder.exists():
            shutil.rmtree(folder, onerror=_retry_writable)
        fresh.rename(folder)
    print(f"{folder} has one commit per patch on top of the tag `official`.")
    for path in rejected:
        print(f"Does not fit: {folder / path}")
    if rejected:
        print("Make those changes by hand in each patch's commit, and delete the .rej files there.")
    print(f"Test with `tfpatch run --edit {folder} -- pytest`; save with `tfpatch refresh`.")
    return 1 if rejected else 0
