"""The pure step: a distribution's name, version and files + the series -> patched files."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from packaging.version import Version

from tfpatch import Error, warn
from tfpatch.series import diff
from tfpatch.series.model import Package, Patch, Series, Variant, dependants

Files = dict[str, bytes]

UPSTREAM = "already upstream"
NOT_APPLICABLE = "not applicable"


class Step(NamedTuple):
    """A patch as one release takes it: its variant, at that release's paths."""

    patch: Patch
    variant: Variant
    hunks: dict[str, list[diff.Hunk]]
    modules: Files

    @property
    def digest(self) -> str:
        """Changes with the code that the step adds or removes, not with its header."""
        edits = {path: [hunk.lines for hunk in hunks] for path, hunks in self.hunks.items()}
        return hashlib.sha256(ascii((edits, self.modules)).encode()).hexdigest()

    def apply(self, files: Mapping[str, bytes], release: str, reverse: bool = False) -> Files:
        """The upstream files that this step changes."""
        changed = {}
        for path, hunks in self.hunks.items():
            try:
                if path not in files:
                    raise diff.Misfit("the file is not there")
                hunks = [hunk.reversed() for hunk in hunks] if reverse else hunks
                changed[path] = diff.apply(files[path], hunks)
            except diff.Misfit as error:
                raise diff.Misfit(
                    f"patch {self.patch.name} does not fit {path} in {release}: {error}"
                    + self._padding(files.get(path, b""), hunks)
                ) from None
        return changed

    def _padding(self, data: bytes, hunks: list[diff.Hunk]) -> str:
        """Names a line that would match `data`, had an editor not put blanks at its end."""
        lines = set(diff.lf(data).decode(errors="replace").split("\n"))
        unmatched = {line for hunk in hunks for line in hunk.without("+")} - lines
        for file in self.patch.variants + self.patch.hunk_variants:
            for number, line in file.padded:
                if line[0] in " -" and line[1:] in unmatched and line[1:].rstrip() in lines:
                    return f", since line {number} of {file.file} has trailing spaces; remove them"
        return ""

    def undone(self, files: Mapping[str, bytes]) -> Files | None:
        """The upstream files as they were before this step, or None if it is not in `files`."""
        if any(diff.lf(files.get(path, b"")) != data for path, data in self.modules.items()):
            return None
        try:
            return self.apply(files, "", reverse=True)
        except diff.Misfit:
            return None


@dataclass(frozen=True)
class Plan:
    """What the series does to one release of one distribution."""

    distribution: str
    version: Version
    package: Package
    steps: list[Step]
    skipped: dict[str, str]  # Patch name -> UPSTREAM or NOT_APPLICABLE.
    support: Files  # What the tests import, on any code.

    def __str__(self) -> str:
        return f"{self.distribution} {self.version}"

    @property
    def targets(self) -> list[str]:
        """The upstream files that change."""
        return sorted({path for step in self.steps for path in step.hunks})

    @property
    def modules(self) -> list[str]:
        """The files that are added."""
        return sorted({path for step in self.steps for path in step.modules})

    @property
    def top(self) -> str:
        """The importable package that the files lie in."""
        paths = (path for step in self.steps for path in step.hunks)
        return next(paths, self.package.name).partition("/")[0]

    @property
    def digests(self) -> dict[str, str]:
        return {step.patch.name: step.digest for step in self.steps}

    @property
    def untested(self) -> str:
        """A caveat for a release newer than the series, else empty."""
        if self.version.release[:2] <= self.package.newest.release:
            return ""
        return f"{self} is untested: the newest supported release is {self.package.newest}"

    def warn_if_untested(self) -> None:
        if self.untested:
            warn(self.untested)

    def apply(self, stock: Mapping[str, bytes], without: Collection[str] = ()) -> Files:
        """`stock` with the steps applied and their modules added."""
        files = dict(stock)
        without = [*without, *dependants((step.patch for step in self.steps), without)]
        for step in self.steps:
            if step.patch.name in without:
                continue
            changed = step.apply(files, str(self))
            model = next(iter(changed.values()))
            for path, data in step.modules.items():
                if path in stock:
                    raise diff.Misfit(f"patch {step.patch.name} adds {path}, which {self} has")
                changed[path] = diff.with_line_ends_of(model, data)
            files |= changed
        return files

    def peel(self, installed: Mapping[str, bytes]) -> tuple[Files, list[str]]:
        """Undoes the steps found in `installed`: the stock files, and those steps."""
        files, found, modules = dict(installed), [], self.modules
        for step in reversed(self.steps):
            if (before := step.undone(files)) is not None:
                files |= before
                found.append(step.patch.name)
        return {path: data for path, data in files.items() if path not in modules}, found

    def missing_from(self, installed: Mapping[str, bytes]) -> list[str]:
        found = self.peel(installed)[1]
        return [step.patch.name for step in self.steps if step.patch.name not in found]


def moved(package: Package, version: Version, path: str) -> str:
    """Where a release keeps what the patches call `path`."""
    for move in package.moves:
        if path.startswith(move.path) and Version(version.base_version) in move.releases:
            return move.to + path.removeprefix(move.path)
    return path


def step(series: Series, patch: Patch, variant: Variant, paths: Mapping[str, str]) -> Step:
    """`variant` with its files at `paths`, which maps each of `named(patch)`."""
    hunks: dict[str, list[diff.Hunk]] = {}
    for hunk in variant.hunks:
        hunks.setdefault(paths[hunk.path], []).append(hunk)
    modules = {paths[module]: series.read(module) for module in patch.modules + patch.support}
    return Step(patch, variant, hunks, modules)


def named(patch: Patch) -> set[str]:
    hunks = (hunk for variant in patch.variants + patch.hunk_variants for hunk in variant.hunks)
    return {*patch.modules, *patch.support, *(hunk.path for hunk in hunks)}


def packages_of(series: Series, distribution: str) -> list[Package]:
    packages = [p for p in series.packages if distribution in p.distributions]
    if not packages:
        raise Error(
            f"{distribution} is not a package that tfpatch patches; "
            f"it takes {', '.join(series.distributions)}"
        )
    return sorted(packages, key=lambda package: package.oldest)


def make(series: Series, distribution: str, version: Version, family: str = "") -> Plan:
    """`family` is the distribution to patch it as, if the series does not list it."""
    version = Version(version.public)
    release = Version(version.base_version)  # A release candidate counts as its release.
    packages = packages_of(series, family or distribution)
    reached = [package for package in packages if package.oldest <= release]
    if not reached:
        raise Error(
            f"{distribution} {version} is too old: "
            f"the oldest supported release is {packages[0].oldest}"
        )
    package = reached[-1]
    steps, skipped = [], {}
    support: set[str] = set()
    for patch in series.patches:
        if patch.package != package.name:
            continue
        variant = patch.variant_for(release)
        if patch.upstream is not None and release in patch.upstream:
            skipped[patch.name] = UPSTREAM
        elif variant is None:
            skipped[patch.name] = NOT_APPLICABLE
        else:
            paths = {path: moved(package, version, path) for path in named(patch)}
            steps.append(step(series, patch, variant, paths))
        if skipped.get(patch.name) != NOT_APPLICABLE:
            support.update(patch.support)
    scaffolding = {moved(package, version, path): series.read(path) for path in support}
    return Plan(distribution, version, package, steps, skipped, scaffolding)
