"""`tfpatch edit`: the touched files as a throwaway repository, one commit per patch."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from packaging.version import Version

from tfpatch import Error, installed
from tfpatch.checkouts.git import Commit, Git
from tfpatch.series import Series, diff, escapes, plan
from tfpatch.wheels import download, wheel

TRAILER = "Patch-File: "
REJECTED = ".rej"
_STATE = Path(".git", "tfpatch.json")


@dataclass
class State:
    """What a workspace remembers, to tell unsaved work from saved on either side."""

    releases: dict[str, str] = field(default_factory=dict)  # Distribution -> version.
    owners: dict[str, str] = field(default_factory=dict)  # Upstream's path -> distribution.
    laid_out_head: str = ""  # As `edit` left it.
    saved_head: str = ""  # As `edit` or `refresh` left it.
    digests: dict[str, str] = field(default_factory=dict)  # The series' files that `edit` read.
    written: dict[str, str] = field(default_factory=dict)  # Those that `refresh` last wrote.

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
    state, release = State.load(folder), install.plan
    if release.distribution not in state.releases:
        return release.support | install.files
    if state.releases[release.distribution] != str(release.version):
        laid_out = state.releases[release.distribution]
        raise Error(f"{folder} holds {release.distribution} {laid_out}, but {release} is installed")
    top = folder / release.top
    files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in top.rglob("*.py")}
    return release.support | files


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
            own = [p for p in extra if p.split("/")[0] == i.plan.top]
            more = {p: (i.root / p).read_bytes() for p in own if (i.root / p).is_file()}
            found.append((i.plan, more | files))
    for path in extra:
        if escapes(path) or not any(path in files for _, files in found):
            raise Error(f"none of these releases has the file {path}")
    paths_seen = [path for _, files in found for path in files]
    if len(set(paths_seen)) != len(paths_seen):
        raise Error("two of these releases share files; edit one release of a package at a time")
    return [(r, {p: diff.lf(d) for p, d in own.items()}) for r, own in found]


def _apply_what_fits(step: plan.Step, files: Mapping[str, bytes]) -> plan.Files:
    changed = dict(step.modules)
    for path, hunks in step.hunks.items():
        fitting: list[diff.Hunk] = []
        for hunk in hunks:
            if diff.fits(files.get(path, b""), *fitting, hunk):
                fitting.append(hunk)
                changed[path] = diff.apply(files[path], fitting)
        if rejected := [hunk for hunk in hunks if hunk not in fitting]:
            header = f"These hunks of {step.patch.name} do not fit."
            changed[f"{path}.{step.patch.name}{REJECTED}"] = diff.render(header, rejected).encode()
    return changed


def _commits(stock: Sequence[tuple[plan.Plan, plan.Files]]) -> list[Commit]:
    """The official files, then each patch."""
    files = {path: data for _, own in stock for path, data in own.items()}
    commits: list[Commit] = [(f"Official {', '.join(str(r) for r, _ in stock)}\n", dict(files))]
    for step in (step for release, _ in stock for step in release.steps):
        changed = _apply_what_fits(step, files)
        files |= changed
        commits.append((f"{step.variant.header}\n\n{TRAILER}{step.variant.file}\n", changed))
    return commits


def _init(git: Git) -> None:
    git.folder.mkdir(parents=True, exist_ok=True)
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
    State().save(git.folder)


def _check_saved(git: Git) -> State:
    if not git.folder.exists() or not any(git.folder.iterdir()):
        return State()
    state = State.load(git.folder)
    if state.saved_head and (git.dirty() or git("rev-parse", "HEAD") != state.saved_head):
        raise Error(
            f"{git.folder} has work that is not saved; commit it and run `tfpatch refresh`, "
            "or delete the folder to drop it"
        )
    return state


def edit(series: Series, folder: Path, sources: Sequence[str], extra: Sequence[str]) -> int:
    """Deletes nothing that it did not write: git replaces the files, and keeps the commits."""
    git = Git(folder)
    _check_saved(git)
    stock = _stock(series, sources, extra)
    old = _check_saved(git)  # A download takes minutes.
    if not (folder / _STATE).exists():
        _init(git)
    commits = _commits(stock)
    official = git.commit(None, commits[:1])
    head = git.commit(official, commits[1:])
    if old.saved_head != old.laid_out_head:
        kept = f"earlier-{old.saved_head[:7]}"
        git("update-ref", f"refs/heads/{kept}", old.saved_head)
        print(f"Your earlier commits stay on the branch {kept}.")
    git.switch(git("branch", "--show-current") or f"patches-{head[:7]}", head)
    git("update-ref", "refs/tags/official", official)
    patches = [step.patch for release, _ in stock for step in release.steps]
    read = [v.file for patch in patches for v in patch.variants + patch.hunk_variants]
    read += [path for patch in patches for path in patch.modules + patch.support]
    State(
        releases={release.distribution: str(release.version) for release, _ in stock},
        owners={path: release.distribution for release, own in stock for path in own},
        laid_out_head=head,
        saved_head=head,
        digests={path: digest(series.read(path)) for path in read},
    ).save(folder)

    print(f"{folder} has one commit per patch on top of the tag `official`.")
    rejected = [path for _, files in commits for path in files if path.endswith(REJECTED)]
    for path in rejected:
        print(f"Does not fit: {folder / path}")
    if rejected:
        print("Make those changes by hand in each patch's commit, and delete the .rej files there.")
    print(f"Test with `tfpatch run --edit {folder} -- pytest`; save with `tfpatch refresh`.")
    return 1 if rejected else 0
