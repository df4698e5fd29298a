"""`tfpatch export`: a branch of upstream-ready commits in a TensorFlow or Keras checkout."""

import contextlib
import posixpath
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from tfpatch import Error, diff, plan
from tfpatch.build_files import BuildFiles
from tfpatch.git import Git
from tfpatch.series import Patch, Series

# Project -> a file that marks its checkout, the file with its version, and how to find that.
_PROJECTS = {
    "tensorflow": ("tensorflow/python/ops/init_ops.py", "RELEASE.md", rb"# Release (\d+\.\d+)"),
    "keras": (
        "keras/src/initializers/random_initializers.py",
        "keras/src/version.py",
        rb'__version__ = "(\d+\.\d+)',
    ),
}

_OWED = """\
Before you open a pull request, you still owe upstream:
  * a signed Google CLA (https://cla.developers.google.com) for the commits' author;
  * your own review of every line, and a run of upstream's tests and linter;
  * the disclosure that language models wrote this code. The texts above make it.
Nothing was pushed."""


class _Tree:
    """The files of HEAD, with the changes of the commits so far."""

    def __init__(self, git: Git) -> None:
        self._git = git
        self._files: dict[str, bytes | None] = {}

    def get(self, path: str) -> bytes | None:
        if path not in self._files:
            self._files[path] = self._git.read("HEAD", path)
        return self._files[path]

    def text(self, path: str) -> str | None:
        data = self.get(path)
        return None if data is None else data.decode().replace("\r\n", "\n")

    def some(self, paths: Sequence[str]) -> plan.Files:
        return {path: data for path in paths if (data := self.get(path)) is not None}

    def update(self, files: plan.Files) -> None:
        self._files.update(files)


def _recognise(series: Series, git: Git, tree: _Tree) -> plan.Plan:
    if git.is_top_level():
        for name, (marker, file, pattern) in _PROJECTS.items():
            version = re.search(pattern, tree.get(file) or b"")
            if version and tree.get(marker) is not None:
                return plan.make(series, name, Version(version[1].decode()))
    raise Error(f"{git.folder} is not the top of a TensorFlow or Keras 3 git checkout")


def _select(series: Series, package: str, names: Sequence[str]) -> list[Patch]:
    series.require(list(names))
    wanted = set(names)
    for patch in reversed(series.patches):
        if patch.name in wanted:
            if patch.package != package:
                raise Error(f"{patch.name} is a patch for {patch.package}, not for {package}")
            wanted.update(patch.needs)
    return [p for p in series.patches if p.package == package and (p.name in wanted or not names)]


def _with_twins(step: plan.Step, todo: plan.Plan, tree: _Tree) -> plan.Step:
    """While upstream moves a file, a checkout can have both copies, and use either."""
    hunks = dict(step.hunks)
    for move in todo.package.moves:
        if move.path in hunks:
            with contextlib.suppress(diff.Misfit):
                diff.apply(tree.get(move.to) or b"", hunks[move.path])
                hunks[move.to] = hunks[move.path]
    return step._replace(hunks=hunks)


def _fit(series: Series, todo: plan.Plan, patch: Patch, tree: _Tree) -> plan.Step | None:
    """The variant that the checkout takes, or None if it has the patch already.

    A checkout lies between releases, so its version only says what to try first.
    """
    paths = {}
    for path in plan.named(patch):
        places = [path, *(move.to for move in todo.package.moves if move.path == path)]
        paths[path] = next((place for place in places if tree.get(place) is not None), path)
    files = tree.some(list(paths.values()))
    variants = sorted(patch.variants, key=lambda variant: todo.version not in variant.releases)
    steps = [plan.step(series, patch, variant, paths) for variant in variants]
    if any(step.is_in(files) for step in steps):
        return None
    conflicts = []
    for step in steps:
        try:
            step.apply(files, "the checkout")
            return _with_twins(step, todo, tree)
        except diff.Misfit as error:
            conflicts.append(error)
    raise Error(f"conflict: {conflicts[0]}")


def _pull_request(header: str) -> tuple[str, str]:
    """A patch's subject and text, without the fields that only this project uses."""
    subject, _, body = header.partition("\n")
    kept = re.sub(r"^(Forwarded|Applied-Upstream):.*\n?", "", body, flags=re.MULTILINE)
    return subject, kept.strip()


def _changes(series: Series, step: plan.Step, tree: _Tree) -> plan.Files:
    edited = step.apply(tree.some(list(step.hunks)), "the checkout")
    model = next(iter(edited.values()))
    modules = {}
    for path, data in step.modules.items():
        if tree.get(path) is None:
            modules[path] = data
        elif tree.text(path) != data.decode():
            raise Error(f"conflict: patch {step.patch.name} adds {path}, which the checkout has")
    tests = {}
    for test in step.patch.tests:
        places = [test, posixpath.join(posixpath.dirname(test), f"{step.patch.name}_test.py")]
        free = [place for place in places if tree.get(place) is None and place not in tests]
        if not free:
            raise Error(f"conflict: the checkout already has {' and '.join(places)}")
        tests[free[0]] = series.read(test)
    files = edited | {p: diff.with_line_ends_of(model, d) for p, d in (modules | tests).items()}

    if step.patch.package == "tensorflow":
        build = BuildFiles(tree.text)
        for path, data in (modules | tests).items():
            build.add_target(path, data.decode(), test=path in tests)
        for path, data in edited.items():
            build.add_deps(path, tree.text(path) or "", data.decode())
        subject, body = _pull_request(step.variant.header)
        bug = re.search(r"^Bug: .*/(\d+)$", body, re.MULTILINE)
        build.add_release_note(f"{subject} (#{bug[1]})." if bug else f"{subject}.")
        for path, text in build.changed.items():
            files[path] = diff.with_line_ends_of(tree.get(path) or b"", text.encode())
    return files


def _commit(folder: Path, commits: Sequence[tuple[str, plan.Files]]) -> str:
    """Makes the commits aside, touching neither a ref, the index nor the work tree."""
    with tempfile.TemporaryDirectory(prefix="tfpatch-") as scratch:
        git = Git(folder, {"GIT_INDEX_FILE": str(Path(scratch, "index"))})
        head = git("rev-parse", "HEAD")
        git("read-tree", head)
        for message, files in commits:
            for path, data in files.items():
                mode = git("ls-tree", head, "--", path)[:6] or "100644"
                blob = git("hash-object", "-w", "--stdin", stdin=data)
                git("update-index", "--add", "--cacheinfo", mode, blob, path)
            head = git("commit-tree", git("write-tree"), "-p", head, stdin=message.encode())
    return head


def run(series: Series, checkout: Path, names: Sequence[str], branch: str) -> int:
    git = Git(checkout)
    tree = _Tree(git)
    todo = _recognise(series, git, tree)
    if dirty := git.dirty():
        raise Error(f"{checkout} has uncommitted changes, such as {dirty[0]}; commit or stash them")
    if not git.succeeds("check-ref-format", "--branch", branch):
        raise Error(f"{branch!r} is not a valid branch name")
    if git.succeeds("show-ref", "--verify", f"refs/heads/{branch}"):
        raise Error(f"{checkout} already has a branch {branch}; choose another with --branch")

    commits, report = [], []
    for patch in _select(series, todo.package.name, names):
        skipped = todo.skipped.get(patch.name)
        reason = patch.frozen or (patch.limit if skipped == plan.NOT_APPLICABLE else "") or skipped
        step = None if reason else _fit(series, todo, patch, tree)
        if step is None:
            report.append(f"Left out {patch.name}: {reason or plan.UPSTREAM}.")
            continue
        files = _changes(series, step, tree)
        tree.update(files)
        subject, body = _pull_request(step.variant.header)
        commits.append((f"{subject}\n\n{body}\n", files))
        tests = [posixpath.basename(p) for p in files if re.search(r"/test_|_test\.py$", p)]
        needs = f"Needs: {', '.join(patch.needs)}.\n" if patch.needs else ""
        report.append(
            f"--- {patch.name}\nTitle: {subject}\n\n{body}\n\n{needs}Tests: {', '.join(tests)}.\n"
            "Language models wrote this change and its tests."
        )
    if commits:
        git("switch", "--quiet", "--create", branch, _commit(checkout, commits))
        count = f"{len(commits)} commit{'s' * (len(commits) > 1)}"
        report += [f"{checkout} is now on the new branch {branch}, with {count}.", _OWED]
    else:
        report.append("There is nothing to export, so no branch was made.")
    print("\n\n".join(report))
    return 0
