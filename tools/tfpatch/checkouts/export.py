"""`tfpatch export`: a branch of upstream-ready commits in a TensorFlow or Keras checkout."""

import contextlib
import itertools
import posixpath
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from tfpatch import Error, warn
from tfpatch.checkouts import build_files, imports, merge, prose
from tfpatch.checkouts.checkout import HISTORY, Tree, recognise
from tfpatch.checkouts.git import Commit, Git
from tfpatch.series import Patch, Series, diff, plan, with_needs
from tfpatch.series.plan import Plan, Step

_EXTRAS = "Add demos and notes on the fixes\n\nThey are for this fork, not for a pull request.\n"
_OWED = """\
Before you open a pull request, you still owe upstream:
  * a signed Google CLA (https://cla.developers.google.com) for the commits' author;
  * your own review of every line, and a run of upstream's tests;
  * the disclosure that language models wrote this code. The text above makes it.
Nothing was pushed."""


def _select(series: Series, package: str, names: Sequence[str]) -> set[str]:
    """The named patches, and what they need of the same package."""
    series.require(list(names))
    wanted = with_needs(series.patches, names)
    for patch in series.patches:
        if patch.name in names and patch.package != package:
            raise Error(f"{patch.name} is a patch for {patch.package}, not for {package}")
    return {patch.name for patch in series.patches if patch.package == package} & wanted


def _withheld(patches: Sequence[Patch], settled: Collection[str]) -> dict[str, str]:
    """The patches that are not for upstream, each with the reason. Upstream has `settled`."""
    reasons: dict[str, str] = {}
    for patch in patches:
        if patch.frozen or patch.fork_only:
            reasons[patch.name] = patch.frozen or f"it is for forks only, since {patch.fork_only}"
        elif needs := [name for name in patch.needs if name in reasons and name not in settled]:
            reasons[patch.name] = f"it needs {needs[0]}, which is not for upstream"
    return reasons


def _check_detached(git: Git, start: str) -> None:
    elsewhere = ["--not", "--branches", "--tags", "--remotes", start]
    if stranded := git.log("%h (%s)", "-1", "HEAD", *elsewhere):
        raise Error(
            f"the commit {stranded} of {git.folder} is on no branch, and would be left behind; "
            "keep it with `git switch -c NAME`, or export on top of it with a new --branch"
        )


def _forms(series: Series, release: Plan, patch: Patch, tree: Tree) -> Iterator[Step]:
    """Every form of a patch. A checkout lies between releases: its version only orders them."""
    paths = {}
    for path in plan.named(patch):
        places = [path, *(move.to for move in release.package.moves if move.path == path)]
        paths[path] = next((place for place in places if tree.get(place) is not None), path)
    likely = [release.version in variant.releases for variant in patch.hunk_variants]
    for whole in sorted(patch.variants, key=lambda v: release.version not in v.releases):
        for chosen in itertools.product(*((holds, not holds) for holds in likely)):
            variant = whole.varied(itertools.compress(patch.hunk_variants, chosen))
            if variant.hunks:
                yield plan.step(series, patch, variant, paths)


def _files(step: Step, tree: Tree) -> plan.Files:
    return {path: data for path in step.hunks if (data := tree.get(path)) is not None}


def _present(series: Series, release: Plan, patches: Sequence[Patch], tree: Tree) -> set[str]:
    """The patches whose edits the checkout has, found by undoing them from the last."""
    undone: plan.Files = {}
    found = set()
    for patch in reversed(patches):
        for step in _forms(series, release, patch, tree):
            fixed = {p: [h for h in hs if not imports.may_move(h)] for p, hs in step.hunks.items()}
            step = step._replace(hunks=fixed) if any(fixed.values()) else step
            with contextlib.suppress(diff.Misfit):
                undone |= step.apply(_files(step, tree) | undone, "", reverse=True)
                found.add(patch.name)
                break
    return found


def _logged(git: Git, commit: str) -> dict[str, str]:
    """Subject -> commit, for the recent commits that stand unreverted."""
    logged = {}
    for line in git.log("%h %s", "--reverse", f"-{HISTORY}", commit).splitlines():
        name, _, subject = line.partition(" ")
        logged[subject] = name
        if subject.startswith('Revert "'):
            logged.pop(subject.removeprefix('Revert "').removesuffix('"'), None)
    return logged


def _fit(series: Series, release: Plan, patch: Patch, tree: Tree) -> Step:
    conflicts = []
    for step in _forms(series, release, patch, tree):
        try:
            step.apply(_files(step, tree), "the checkout")
        except diff.Misfit as error:
            tree.check_plain(*step.hunks)
            conflicts.append(error)
            continue
        # While upstream moves a file, a checkout can have both copies, and use either.
        for move in release.package.moves:
            if (hunks := step.hunks.get(move.path)) and diff.fits(tree.get(move.to) or b"", *hunks):
                step.hunks[move.to] = hunks
        return step
    raise Error(f"conflict: {conflicts[0]}")


def _place_test(series: Series, patch: Patch, test: str, tree: Tree) -> tuple[str, str]:
    """Where a test goes, and that file's text: upstream's file of its name, if they can share."""
    ours = series.read(test).decode()
    places = [test, posixpath.join(posixpath.dirname(test), f"{patch.name}_test.py")]
    for place in places:
        theirs = tree.text(place)
        if (text := ours if theirs in (None, ours) else merge.tests(theirs, ours)) is not None:
            return place, text
    raise Error(f"conflict: the tests of {patch.name} clash with those in {test}")


def _write(tree: Tree, release: Plan, texts: dict[str, str], tests: Sequence[str]) -> None:
    """Writes sources, and declares them where there are BUILD files."""
    before = {path: tree.text(path) for path in texts}
    for path, text in texts.items():
        tree.write(path, text, like=release.targets[0])
    for path in texts:
        if path.startswith("tensorflow/") and path.endswith(".py"):
            build_files.declare(tree, path, before[path], test=path in tests)


def _add_patch(series: Series, release: Plan, step: Step, tree: Tree, ours: set[str]) -> list[str]:
    """Returns the files that hold its tests. Of `ours`, the checkout's copies stay."""
    texts = {path: data.decode() for path, data in step.modules.items() if path not in ours}
    for path, text in texts.items():
        if tree.text(path) not in (None, text):
            raise Error(f"conflict: patch {step.patch.name} adds {path}, which the checkout has")
    stock = {path: (tree.text(path) or "").encode() for path in step.hunks}
    for path, data in step.apply(stock, "the checkout").items():
        texts[path] = imports.in_order(stock[path].decode(), data.decode())
    tests = dict(_place_test(series, step.patch, test, tree) for test in step.patch.tests)
    _write(tree, release, texts | tests, list(tests))
    if release.package.name == "tensorflow":
        notes = prose.with_release_note(tree.text("RELEASE.md") or "", step.variant)
        tree.write("RELEASE.md", notes)
    return list(tests)


def _add_extras(series: Series, release: Plan, tree: Tree) -> list[str]:
    """Returns those that the checkout has already, which stay as they are."""
    extras = release.package.extras
    ours = (path for p in series.patches for path in p.modules + p.support + p.tests)
    linkable = {*extras, *(path for path in ours if tree.get(path) is not None)}
    present = [path for path in extras if tree.get(path) is not None]
    texts = {}
    for path in (path for path in extras if path not in present):
        if path.endswith(".md"):
            texts[path] = prose.with_links_to(linkable, path, series.read(path).decode())
        elif path.endswith(".py"):
            texts[path] = series.read(path).decode()
        else:
            tree.put(path, (series.root / path).read_bytes())
    _write(tree, release, texts, series.tests)
    return present


def run(
    series: Series, checkout: Path, names: Sequence[str], branch: str, everything: bool = False
) -> int:
    git = Git(checkout)
    recognise(git)
    if dirty := git.dirty():
        raise Error(f"{checkout} has uncommitted changes, such as {dirty[0]}; commit or stash them")
    if not git.succeeds("check-ref-format", "--branch", branch):
        raise Error(f"{branch!r} is not a valid branch name")
    again = git.succeeds("show-ref", "--verify", f"refs/heads/{branch}")
    start = git("rev-parse", f"refs/heads/{branch}" if again else "HEAD")
    _check_detached(git, start)
    release = plan.make(series, *recognise(git, start))
    patches = [patch for patch in series.patches if patch.package == release.package.name]
    named = _select(series, release.package.name, names)
    withheld = _withheld(patches, [n for n, why in release.skipped.items() if why == plan.UPSTREAM])

    # A commit of ours counts even if a later one has changed its lines, as a review does.
    logged = _logged(git, start)
    earlier = [s for s in release.steps if s.variant.subject in logged]
    exported = {s.patch.name: logged[s.variant.subject] for s in earlier}
    tree = Tree(git, start)
    present = _present(series, release, patches, tree)
    if again and not (exported or present - release.skipped.keys()):
        raise Error(f"{checkout} already has a branch {branch}; choose another with --branch")
    ours = {path for step in earlier for path in step.modules if tree.get(path) is not None}

    steps = earlier if again else []
    tests = [test for step in steps for test in step.patch.tests]
    commits: list[Commit] = []
    report = []
    for patch in (p for p in patches if everything or not named or p.name in named):
        name, skipped = patch.name, release.skipped.get(patch.name)
        if name in exported:
            differs = "" if name in present else "; its lines now differ from the series"
            report.append(f"Already there: {name}, as commit {exported[name]}{differs}.")
        elif skipped == plan.NOT_APPLICABLE:
            report.append(f"Left out {name}: {patch.limit or skipped}.")
        elif skipped:
            report.append(f"Left out {name}: {skipped}, in releases {patch.upstream}.")
        elif name in present:
            report.append(f"Left out {name}: already upstream, or in this fork.")
        elif name in withheld and not (everything or named):
            report.append(f"Left out {name}: {withheld[name]}. To have it, name it or add --all.")
        else:
            step = _fit(series, release, patch, tree)
            tests += _add_patch(series, release, step, tree, ours)
            steps.append(step)
            commits.append((prose.message(step.variant), tree.take_changes()))
            if step.variant != patch.variant_for(release.version):
                warn(f"{name} fits only in another form than {release} takes; run its tests")
            caveat = f" Upstream will not take it: {withheld[name]}." if name in withheld else ""
            report.append(f"Added {name}.{caveat}")
    if everything:
        report += [f"Already there: {path}." for path in _add_extras(series, release, tree)]
        if files := tree.take_changes():
            commits.append((_EXTRAS, files))
            report.append(f"Added {', '.join(p for p in release.package.extras if p in files)}.")

    if commits or again:
        git.switch(branch, git.commit(start, commits))
        count = f"{len(commits) or 'no'} new commit{'s' * (len(commits) != 1)}"
        report.append(f"\n{checkout} is on the branch {branch}, with {count}.")
    else:
        report.append("\nThere is nothing to export, so no branch was made.")
    if unwanted := ", ".join(step.patch.name for step in steps if step.patch.name in withheld):
        report.append(f"Keep it in your fork, and send no pull request that holds {unwanted}.")
    for step in steps:
        for test in prose.fields(step.variant, "Outdates-Test"):
            report.append(f"In the commit of {step.patch.name}, change a test of upstream: {test}")
    if steps:
        report.append(f"\n{prose.pull_request(steps, dict.fromkeys(tests))}\n\n{_OWED}")
    print("\n".join(report))
    return 0
