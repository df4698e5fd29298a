"""`--fork`: a checkout's changes to Python sources, put onto an official release."""

import dataclasses
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name

from tfpatch import Error, installed, warn
from tfpatch.checkouts import changes
from tfpatch.checkouts.changes import Changes, Edit
from tfpatch.checkouts.git import Git
from tfpatch.installed import record, undo
from tfpatch.series import Series, diff, plan
from tfpatch.wheels import download, wheel

# Elsewhere a checkout has much that no wheel holds.
_CODE = ("tensorflow/python/", "keras/src/")


def _merged(path: str, edit: Edit, official: bytes | None) -> bytes | None:
    """The release's file with the edit, or an `Error` that says why there is none."""
    if official in edit or (edit.before is None and not official):
        return edit.after
    if official is None or edit.before is None or edit.after is None:
        raise Error("the release has another file there, or none")
    with tempfile.TemporaryDirectory(prefix="tfpatch-") as scratch:
        versions = {"release": official, "base": edit.before, "fork": edit.after}
        for name, data in versions.items():
            Path(scratch, name).write_bytes(data)
        done = Git(Path(scratch)).run("merge-file", "--stdout", *versions)
    if not done.returncode:
        return done.stdout
    # git also balks at a change next to the release's, such as a new import; a hunk does not.
    return diff.apply(official, diff.make(path, edit.before, edit.after))


def _onto(fork: Changes, release: plan.Plan, read: Callable[[str], bytes | None]) -> record.Changed:
    """The files of `release` that the fork changes. `read` gives the official ones."""
    if release.package.name != fork.package:
        raise Error(f"{release} is not a release of the fork's project, {fork.package}")
    if fork.release not in (None, release.version):
        raise Error(
            f"the fork is based on {fork.base}, not on {release}; use that release, "
            f"or add --since {fork.base} to put the changes onto this one"
        )
    files: dict[str, bytes | None] = {}
    misfits = []
    model = read(release.targets[0]) or b""
    twins = {a: b for _, *ends in release.package.moves for a, b in (ends, ends[::-1])}
    for path, edit in fork.edits.items():
        if edit.before and path in twins and read(path) is None:  # Upstream has moved the file.
            path = twins[path]
            if path in fork.edits:
                continue
        official = read(path)
        unshipped = official is None and edit.before is not None
        if unshipped and (fork.release or edit.after is None or not path.startswith(_CODE)):
            warn(f"passing over {path}, which {release} does not ship")
            continue
        try:
            merged = _merged(path, edit, official and diff.lf(official))
        except Error as error:
            misfits.append(f"{path}: {error}")
            continue
        files[path] = merged and diff.with_line_ends_of(official or model, merged)
    if misfits:
        lead = f"these changes since {fork.base} do not fit {release}:"
        raise Error("\n  ".join([lead, *misfits]))
    # The build makes a package of every folder.
    for path in [path for path, data in files.items() if data is not None]:
        for folder in PurePosixPath(path).parents[:-2]:
            if read(f"{folder}/__init__.py") is None:
                files.setdefault(f"{folder}/__init__.py", b"")
    return files


def _installed(series: Series, package: str) -> installed.Install | None:
    """The first on sys.path, where the checkout itself can stand ahead of them all."""
    installs = [i for i in installed.survey(series)[0] if i.plan.package.name == package]
    return next((i for entry in sys.path for i in installs if i.root == Path(entry)), None)


def _sources(series: Series, fork: Changes, sources: Sequence[str]) -> list[str]:
    """The wheels to start from. A tag gives the version, the environment the distribution."""
    if not sources:
        install = _installed(series, fork.package)
        if install and install.foreign_build:
            raise Error(
                f"the installed {install} is {install.foreign_build}; name the wheel to start "
                "from, or use `tfpatch run --fork`"
            )
        name = install.plan.distribution if install else fork.package
        if fork.release:
            sources = [fork.package if "nightly" in name else name]
        elif install:
            sources = [f"{name}==={install.plan.version}"]
        else:
            raise Error(f"{name} is not installed; name a release to put the fork's changes onto")
    bare = [s for s in sources if fork.release and canonicalize_name(s) in series.distributions]
    return [f"{source}==={fork.release}" if source in bare else source for source in sources]


def build(
    series: Series,
    checkout: Path,
    since: str | None,
    sources: Sequence[str],
    out: Path,
    pip_options: Sequence[str] = (),
) -> list[wheel.Built]:
    fork = changes.read(series, checkout, since)
    if not fork.edits:
        raise Error(f"{checkout} has changed no Python source since {fork.base}")

    def change(official: wheel.Official) -> wheel.Change:
        def read(path: str) -> bytes | None:
            return official.archive.read(path) if path in official.archive.members else None

        return wheel.Change(_onto(fork, official.plan, read), fork.label)

    with download.wheels(series, _sources(series, fork, sources), pip_options) as paths:
        return wheel.build(series, paths, out, change)


def wanted(
    series: Series, checkout: Path, since: str | None
) -> list[tuple[installed.Install, plan.Files]]:
    """What to import in order to run as on the fork's wheel. Other packages stay as installed."""
    fork = changes.read(series, checkout, since)
    install = _installed(series, fork.package)
    if install is None:
        raise Error(f"{fork.package} is not installed; the fork's changes go onto a release of it")
    stock = undo.official_files(install.plan, install.files, install.note)
    on_disk = dict(install.files)

    def read(path: str) -> bytes | None:
        if path not in on_disk and path not in stock and (install.root / path).is_file():
            on_disk[path] = stock[path] = (install.root / path).read_bytes()
        return stock.get(path)

    changed = _onto(fork, install.plan, read)
    files = stock | {path: data for path, data in changed.items() if path.endswith(".py")}
    kept = {path: data for path, data in files.items() if data is not None}
    return [(dataclasses.replace(install, files=on_disk), kept)]
