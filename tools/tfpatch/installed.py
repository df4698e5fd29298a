"""Finds the distributions of the series in this environment, without importing them."""

import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.version import Version

from tfpatch import Error, plan, record
from tfpatch.plan import Files
from tfpatch.series import Series


@dataclass(frozen=True)
class Install:
    plan: plan.Plan
    version: str  # As installed, with any local part.
    root: Path
    files: Files  # The targets and modules of the plan that exist.
    record: bytes
    note: str | None

    def stock(self) -> Files:
        """The touched files as the official wheel has them."""
        stock = self.plan.peel(self.files)[0]
        try:
            self.plan.apply(stock)
        except Error as error:
            if self.note is None:
                raise
            raise Error(
                f"the installed {self.plan.distribution} {self.version} was edited, or patched "
                f"by another series; reinstall the official wheel ({error})"
            ) from None
        return stock


def versions(series: Series) -> dict[str, str]:
    """Every installed distribution that the series knows, with or without code."""
    found = {}
    for name in series.distributions:
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return found


def inspect(series: Series, name: str) -> Install | None:
    """None if the distribution only pulls in another one that has the code."""
    distribution = metadata.distribution(name)
    todo = plan.make(series, name, Version(distribution.version))
    root = Path(str(distribution.locate_file("")))
    listing = (distribution.read_text("RECORD") or "").encode()
    if listing and not any(path.encode() in listing for path in todo.targets):
        return None
    paths = [path for path in todo.targets + todo.modules if (root / path).is_file()]
    files = {path: (root / path).read_bytes() for path in paths}
    note = distribution.read_text(record.NOTE)
    return Install(todo, distribution.version, root, files, listing, note)


def find(series: Series) -> list[Install]:
    installs = [install for name in versions(series) if (install := inspect(series, name))]
    if not installs:
        raise Error(
            f"neither TensorFlow nor Keras is installed for {sys.executable}; install tfpatch "
            "beside them, or name a release (tfpatch wheel tensorflow==2.22.0 keras)"
        )
    return installs


def tests(series: Series) -> list[str]:
    """The in-tree tests of what is installed, those of patches now upstream included."""
    plans = [install.plan for install in find(series)]
    names = {step.patch.name for todo in plans for step in todo.steps}
    names |= {n for todo in plans for n, why in todo.skipped.items() if why == plan.UPSTREAM}
    own = [test for patch in series.patches if patch.name in names for test in patch.tests]
    return sorted({*series.other_tests, *own})
