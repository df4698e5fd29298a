"""`tfpatch refresh`: the commits of a workspace, written back as patch files and modules."""

import os
from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from tfpatch import Error, diff, plan
from tfpatch.git import Git
from tfpatch.series import PACKAGED, Series, escapes
from tfpatch.workspace import REJECTED, TRAILER, State, digest


def _series_path(plans: Sequence[plan.Plan], path: str) -> str:
    """Undoes `plan.moved`."""
    for todo in plans:
        for move in todo.package.moves:
            if Version(todo.version.base_version) in move.releases and path.startswith(move.to):
                return move.path + path.removeprefix(move.to)
    return path


def _message(git: Git, commit: str) -> tuple[str, str]:
    """The header of a commit's patch, and the file that it goes to."""
    lines = git("log", "-1", "--format=%B", commit).split("\n")
    if lines[0].startswith(("fixup! ", "squash! ", "amend! ")):
        raise Error(f"{lines[0]!r} is not squashed yet; run `git rebase -i --autosquash official`")
    files = [line.removeprefix(TRAILER).strip() for line in lines if line.startswith(TRAILER)]
    if len(files) != 1 or escapes(files[0]) or not files[0].endswith(".patch"):
        raise Error(f"the commit {lines[0]!r} needs one line '{TRAILER}path/in/the/series.patch'")
    header = "\n".join(line for line in lines if not line.startswith(TRAILER))
    return header.strip(), files[0]


def _hunks(old: Sequence[diff.Hunk], path: str, before: bytes, after: bytes) -> list[diff.Hunk]:
    """The hunks that the patch has, if they still say it all, else new ones."""
    kept = [hunk for hunk in old if hunk.path == path]
    try:
        if diff.apply(before, kept) == after:
            return kept
    except diff.Misfit:
        pass
    hunks = diff.make(path, before, after)
    if diff.apply(before, hunks) != after:
        raise Error(f"{path}: a patch cannot change line ends or the final newline")
    return hunks


def _collect(series: Series, git: Git, state: State) -> tuple[plan.Files, list[str]]:
    """The series' files as the commits have them, and what series.toml lacks."""
    plans = state.plans(series)
    known = {v.file: (patch, v) for patch in series.patches for v in patch.variants}
    result: plan.Files = {}
    remarks = []
    for commit in git("rev-list", "--reverse", "official..HEAD").split():
        header, file = _message(git, commit)
        if file in result:
            raise Error(f"two commits go to {file}; squash them")
        patch, variant = known.get(file, (None, None))
        old = variant.hunks if variant else []
        hunks, modules = [], []
        for path in git("diff", "--name-only", "--no-renames", f"{commit}^", commit).splitlines():
            before, after = git.read(f"{commit}^", path), git.read(commit, path)
            name = _series_path(plans, path)
            if path.endswith(REJECTED):
                raise Error(f"{path} is in the commit for {file}; apply it by hand and delete it")
            if after is None:
                raise Error(f"the commit for {file} deletes {path}, which a patch cannot do")
            if path in state.owners:
                hunks += _hunks(old, name, before or b"", after)
            else:
                result[name] = after
                modules.append(name)
        if not hunks:
            raise Error(f"the commit for {file} changes no upstream file")
        order = list(dict.fromkeys(hunk.path for hunk in [*old, *hunks]))
        hunks.sort(key=lambda hunk: order.index(hunk.path))
        same = variant and (variant.header, variant.hunks) == (header, hunks)
        result[file] = series.read(file) if same else diff.render(header, hunks).encode()
        if patch is None:
            remarks.append(f"Add {file} to series.toml, as a patch or as a patch's variant.")
        unlisted = [name for name in modules if patch is None or name not in patch.modules]
        remarks += [f"Add {name} to the `modules` of {file} in series.toml." for name in unlisted]
    for step in (step for todo in plans for step in todo.steps):
        if step.variant.file not in result:
            remarks.append(f"No commit goes to {step.variant.file}; it is left as it is.")
    return result, remarks


def run(series: Series, folder: Path) -> int:
    git, state = Git(folder), State.load(folder)
    if series.root == PACKAGED:
        raise Error("this tfpatch is installed; name a clone: tfpatch --series CLONE refresh")
    if dirty := git.dirty():
        raise Error(f"{folder} has changes that are not committed: {', '.join(dirty)}")
    if not git.succeeds("symbolic-ref", "HEAD"):
        raise Error(f"{folder} is in the middle of a rebase, or on no branch; finish that first")
    files, remarks = _collect(series, git, state)

    changed = {}
    for path, data in files.items():
        current = series.read(path) if (series.root / path).exists() else None
        if data == current or digest(data) == state.digests.get(path):
            continue  # Nothing new on this side.
        if current is not None and digest(current) != state.digests.get(path):
            raise Error(
                f"{path} has changed both in the series and in {folder}; nothing was written. "
                "Make the two equal, or put the series' copy back as it was"
            )
        changed[path] = data
    staged = {series.root / path: series.root / f"{path}.part" for path in changed}
    try:
        for part, data in zip(staged.values(), changed.values(), strict=True):
            part.parent.mkdir(parents=True, exist_ok=True)
            part.write_bytes(data)
        for target, part in staged.items():
            os.replace(part, target)
    finally:
        for part in staged.values():
            part.unlink(missing_ok=True)
    state.digests |= {path: digest(data) for path, data in files.items()}
    state.saved_head = git("rev-parse", "HEAD")
    state.save(folder)
    print("\n".join([*(f"Wrote {path}" for path in changed), *remarks]) or "Nothing has changed.")
    return 0
