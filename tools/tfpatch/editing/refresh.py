"""`tfpatch refresh`: the commits of a workspace, written back as patch files and modules."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from tfpatch import Error
from tfpatch.checkouts.git import Git
from tfpatch.editing import rehunk
from tfpatch.editing.workspace import REJECTED, TRAILER, State, digest
from tfpatch.series import Series, Variant, diff, escapes, plan
from tfpatch.series.read import PACKAGED


def _series_path(plans: Sequence[plan.Plan], path: str) -> str:
    """Undoes `plan.moved`."""
    for release in plans:
        version = Version(release.version.base_version)
        for move in release.package.moves:
            if version in move.releases and path.startswith(move.to):
                return move.path + path.removeprefix(move.to)
    return path


def _message(git: Git, commit: str) -> tuple[str, str]:
    """The header of a commit's patch, and the file that it goes to."""
    lines = git.log("%B", "-1", commit).split("\n")
    if lines[0].startswith(("fixup! ", "squash! ", "amend! ")):
        raise Error(f"{lines[0]!r} is not squashed yet; run `git rebase -i --autosquash official`")
    files = [line.removeprefix(TRAILER).strip() for line in lines if line.startswith(TRAILER)]
    if len(files) != 1 or escapes(files[0]) or not files[0].endswith(".patch"):
        raise Error(f"the commit {lines[0]!r} needs one line '{TRAILER}path/in/the/series.patch'")
    if quoted := [line for line in lines if line.startswith("--- a/")]:
        raise Error(
            f"the message of {lines[0]!r} quotes a diff ({quoted[0]!r}), which would be read as "
            "part of the patch; indent the quotation"
        )
    header = "\n".join(line for line in lines if not line.startswith(TRAILER))
    return header.strip(), files[0]


def _files_of(git: Git, commit: str) -> Iterator[tuple[str, bytes, bytes]]:
    """Each path that a commit changes, with its text before and after."""
    paths = git("diff", "--name-only", "--no-renames", f"{commit}^", commit).splitlines()
    before, after = git.read_all(f"{commit}^", paths), git.read_all(commit, paths)
    for path in paths:
        if path not in after:
            raise Error(f"the commit {commit[:7]} deletes {path}, which a patch cannot do")
        if path.endswith(REJECTED):
            raise Error(f"{path} is in the commit {commit[:7]}; apply it by hand and delete it")
        old, new = (diff.text(path, files.get(path, b"")).encode() for files in (before, after))
        if old.endswith(b"\n"):  # Some editors drop the last line's end.
            new = new.removesuffix(b"\n") + b"\n"
        if old != new or path not in before:
            yield path, old, new


def _patch_files(
    release: plan.Plan, step: plan.Step, file: str, edited: Mapping[str, tuple[bytes, bytes]]
) -> list[Variant]:
    """A known patch's files after the edit. A `file` other than its own is a variant."""
    patch, version = step.patch, Version(release.version.base_version)
    files = [v for v in patch.variants if v.file == step.variant.file]
    files += [v for v in patch.hunk_variants if version in v.releases and v.file != file]
    in_use = files[0].varied(files[1:]).hunks
    edits = [rehunk.Change([hunk], []) for hunk in in_use if hunk.path not in edited]
    for path, texts in edited.items():
        edits += rehunk.changes([hunk for hunk in in_use if hunk.path == path], path, *texts)
    if edits and (narrow := [v.file for v in files if v.narrows]):
        raise Error(
            f"{narrow[0]} reindents {patch.name} for {release}, so an edit cannot be carried "
            "back; make it on a newer release, or by hand in the patch files"
        )
    if file == step.variant.file:
        return rehunk.in_place(files, edits)
    if not edits:
        raise Error(f"{file} would not differ from {step.variant.file}; name that one instead")
    new = Variant(SpecifierSet(), file, f"As {release} needs it.", [])
    variant = next((v for v in patch.hunk_variants if v.file == file), new)
    taken = {label for v in patch.variants + patch.hunk_variants for label in v.labels}
    return rehunk.as_variant(files, edits, variant, taken)


def _collect(series: Series, git: Git, state: State) -> tuple[plan.Files, list[str]]:
    """The series' files as the commits have them, and what series.toml lacks."""
    plans = state.plans(series)
    listed = {v.file: v for patch in series.patches for v in patch.variants + patch.hunk_variants}
    unclaimed = {step.variant.file: (release, step) for release in plans for step in release.steps}
    commits = {c: _message(git, c) for c in git("rev-list", "--reverse", "official..HEAD").split()}
    named = [file for _, file in commits.values()]
    # A commit that names a new file, but has the subject of a patch, makes a variant of that.
    subjects = {listed[file].subject: file for file in unclaimed if file not in named}
    result: plan.Files = {}
    remarks = []
    for commit, (header, file) in commits.items():
        if named.count(file) > 1:
            raise Error(f"two commits go to {file}; squash them")
        known = unclaimed.pop(
            file if file in unclaimed else subjects.get(header.partition("\n")[0], ""), None
        )
        edited = {}
        for path, before, after in _files_of(git, commit):
            name = _series_path(plans, path)
            if path in state.owners:
                edited[name] = before, after
                continue
            result[name] = after
            listed_already = known and path in known[1].modules
            if not listed_already and not path.endswith("/__init__.py"):  # That one needs no entry.
                remarks.append(f"Add {name} to the `modules` of {file} in series.toml.")
        if not edited:
            raise Error(f"the commit for {file} changes no upstream file")
        if known:
            main, *variants = _patch_files(*known, file, edited)
        else:
            edits = [e for path, texts in edited.items() for e in rehunk.changes([], path, *texts)]
            main, *variants = rehunk.in_place([Variant(SpecifierSet(), file, header, [])], edits)
        for new in (main._replace(header=header), *variants):
            same = new == listed.get(new.file)
            text = diff.render(new.header, new.hunks)
            result[new.file] = series.read(new.file) if same else text.encode()
        if file not in listed:
            role = f"the last `variant` of {known[1].patch.name}" if known else "a patch"
            remarks.append(f"Add {file} to series.toml, as {role}.")
    remarks += [f"No commit goes to {file}; it is left as it is." for file in unclaimed]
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
        if data == current:
            state.written[path] = digest(data)
            continue
        shared = (state.digests.get(path), state.written.get(path))  # What both sides have had.
        if current is None or digest(current) in shared:
            changed[path] = data
        elif digest(data) in shared:
            remarks.append(f"{path} has changed only in the series; it is left as it is.")
        else:
            raise Error(
                f"{path} has changed both in the series and in {folder}; nothing was written. "
                "Make the two equal, or put the series' copy back as it was"
            )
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
    state.written |= {path: digest(data) for path, data in changed.items()}
    state.saved_head = git("rev-parse", "HEAD")
    state.save(folder)
    print("\n".join([*(f"Wrote {path}" for path in changed), *remarks]) or "Nothing has changed.")
    return 0
