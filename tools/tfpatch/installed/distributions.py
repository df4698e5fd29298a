"""Finds the distributions of the series in this environment, without importing them."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata, util
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import Version

from tfpatch import Error
from tfpatch.installed import record, undo
from tfpatch.series import Series, plan
from tfpatch.series.plan import Files


@dataclass(frozen=True)
class Install:
    plan: plan.Plan
    version: str  # As installed, with any local part.
    root: Path
    files: Files  # Those that exist of the files that the plan touches, or the wheel changed.
    record: bytes
    note: str | None
    installer: str = ""

    def __str__(self) -> str:
        return f"{self.plan.distribution} {self.version}"

    @property
    def foreign_build(self) -> str:
        """Whose build this is, if the index's wheel of the same version would be another."""
        if self.installer not in ("", "pip", "uv", "pdm") and "oetry" not in self.installer:
            return f"{self.installer}'s build"
        return "a vendor's build" if record.unpatched(self.version).local else ""

    def stock(self) -> Files:
        """The touched files as they were before any patch."""
        try:
            stock = undo.official_files(self.plan, self.files, self.note)
            self.plan.apply(stock)
        except Error as error:
            if self.note is None:
                raise
            raise Error(
                f"the installed {self} was edited, or patched by another series; "
                f"reinstall the official wheel ({error})"
            ) from None
        return stock


def _imported_from(top: str) -> Path | None:
    """The folder in which `import top` would find the package."""
    spec = util.find_spec(top)
    places = spec and spec.origin and spec.submodule_search_locations
    ours = [Path(place) for place in places or () if Path(place).name == top]
    # TensorFlow adds other folders to its `__path__`.
    return next((p.parent.resolve() for p in ours if (p / "__init__.py").is_file()), None)


class _Found(NamedTuple):
    """An installed distribution, and the one of the series that it is patched as."""

    distribution: metadata.Distribution
    family: str
    version: str
    root: Path
    record: bytes

    def provides(self, top: str) -> bool:
        file = f"{top}/__init__.py".encode()
        return self.record.startswith(file) or any(c + file in self.record for c in (b"\n", b'"'))


def _read(distributions: Iterable[metadata.Distribution], family: str) -> Iterator[_Found]:
    for distribution in distributions:
        # An uninstall can leave a folder without metadata behind.
        if "Version" in (fields := distribution.metadata):
            listing = (distribution.read_text("RECORD") or "").encode()
            yield _Found(
                distribution,
                family,
                fields["Version"],
                Path(str(distribution.locate_file(""))),
                listing,
            )


def _distributions(series: Series) -> dict[str, _Found]:
    found = {}
    for name in series.distributions:
        if first := next(_read(metadata.distributions(name=name), name), None):
            found[name] = first
    for top, family in series.tops.items():
        root = _imported_from(top)
        if root and not any(f.root.resolve() == root and f.provides(top) for f in found.values()):
            others = _read(metadata.distributions(path=[str(root)]), family)
            found |= {canonicalize_name(f.distribution.name): f for f in others if f.provides(top)}
    return found


def versions(series: Series) -> dict[str, str]:
    """Every installed distribution that the series knows, with or without code."""
    return {name: found.version for name, found in _distributions(series).items()}


def _inspect(series: Series, name: str, found: _Found) -> Install | None:
    distribution, family, version, root, listing = found
    release = plan.make(series, name, Version(version), family)
    if listing and not any(path.encode() in listing for path in release.targets):
        return None
    note = distribution.read_text(record.NOTE)
    paths = {*release.targets, *release.modules, *undo.changed_paths(note)}
    files = {path: (root / path).read_bytes() for path in paths if (root / path).is_file()}
    installer = (distribution.read_text("INSTALLER") or "").strip()
    return Install(release, version, root, files, listing, note, installer)


def survey(series: Series) -> tuple[list[Install], list[Error]]:
    """The distributions that hold code, and why the series cannot take the others."""
    installs: list[Install] = []
    refusals = []
    for name, found in _distributions(series).items():
        try:
            installs += filter(None, [_inspect(series, name, found)])
        except Error as error:
            refusals.append(error)
    live = [i for i in installs if i.root.resolve() == _imported_from(i.plan.top)]
    # One that another hides on sys.path is of no account.
    tops = {install.plan.top for install in live}
    return [i for i in installs if i in live or i.plan.top not in tops], refusals


def find(series: Series) -> list[Install]:
    installs, refusals = survey(series)
    if refusals:
        raise refusals[0]
    if not installs:
        raise Error(
            f"neither TensorFlow nor Keras is installed for {sys.executable}; install tfpatch "
            "beside them, or name a release (tfpatch wheel tensorflow==2.22.0 keras)"
        )
    return installs


def strangers(series: Series, installs: Sequence[Install]) -> list[str]:
    """A sentence for each package that would be imported from elsewhere than `installs`."""
    known = {(install.plan.top, install.root.resolve()) for install in installs}
    return [
        f"{top} is imported from {root}, which no installed wheel accounts for, so it cannot "
        "be patched; for a checkout, see `tfpatch export` and `tfpatch run --fork`"
        for top in series.tops
        if (root := _imported_from(top)) and (top, root) not in known
    ]


def tests(series: Series, installs: Sequence[Install] = ()) -> list[str]:
    """The in-tree tests of what is installed, those of patches now upstream included."""
    plans = [install.plan for install in installs or find(series)]
    names = {step.patch.name for release in plans for step in release.steps}
    names |= {n for release in plans for n, why in release.skipped.items() if why == plan.UPSTREAM}
    own = [test for p in series.patches if p.name in names for test in p.tests + p.other_tests]
    # A test of several patches lies in the folder of the package that it is about.
    ready = {r.package.name for r in plans if r.version.base_version in r.package.other_tests_on}
    absent = {package.name for package in series.packages} - ready
    others = [test for test in series.other_tests if test.partition("/")[0] not in absent]
    return sorted({*others, *own})
