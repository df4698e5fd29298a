"""Official wheels in, patched wheels out."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from packaging.utils import (
    InvalidWheelFilename,
    canonicalize_name,
    canonicalize_version,
    parse_wheel_filename,
)
from packaging.version import InvalidVersion, Version

from tfpatch import Error
from tfpatch.installed import record
from tfpatch.series import Series, plan
from tfpatch.wheels.archive import Archive


class Official(NamedTuple):
    """An open wheel that the series can take, and the files that it touches."""

    archive: Archive
    plan: plan.Plan
    stem: str  # "tensorflow_cpu-2.22.0", as the wheel spells it in folder names.
    files: plan.Files
    metadata: bytes
    record: bytes


class Built(NamedTuple):
    path: Path
    plan: plan.Plan


class Change(NamedTuple):
    """What goes into a wheel."""

    files: record.Changed
    fork: str = ""  # Letters and digits that identify a fork's content; empty for the series.


def by_series(wheel: Official) -> Change:
    return Change(wheel.plan.apply(wheel.files))


_VERSION_FIELD = re.compile(rb"^Version: *(\S+)", re.MULTILINE | re.IGNORECASE)

# On these platforms some releases keep their code in a second distribution.
_CODE_HOLDERS = {
    "win_amd64": "tensorflow-intel",
    "arm64": "tensorflow-macos",
    "aarch64": "tensorflow-cpu-aws",
}


def _no_code(path: Path, metadata: bytes) -> Error:
    for platform, name in _CODE_HOLDERS.items():
        pattern = rf"^Requires-Dist: *{name.replace('-', '[-_]')}[ (]*==([\w.]+)"
        pin = re.search(pattern.encode(), metadata, re.MULTILINE)
        if pin and path.stem.endswith(platform):
            return Error(
                f"it holds no code; patch {name}=={pin[1].decode()}, which it pulls in, "
                "and install that beside it"
            )
    return Error("it holds no code: none of the files to patch is in it")


def _inspect(series: Series, path: Path, archive: Archive) -> Official:
    try:
        name, version, _, _ = parse_wheel_filename(path.name)
    except (InvalidWheelFilename, InvalidVersion):
        raise Error("its name is not that of a wheel; restore the official file name") from None
    provided = [f for top, f in series.tops.items() if f"{top}/__init__.py" in archive.members]
    family = provided[0] if provided and name not in series.distributions else name
    release = plan.make(series, name, version, family)
    folders = [
        m for m in archive.members if m.endswith(".dist-info/METADATA") and m.count("/") == 1
    ]
    if len(folders) != 1:
        raise Error("it is not a wheel: it needs exactly one .dist-info/METADATA")
    stem = folders[0].removesuffix(".dist-info/METADATA")
    if "tfpatch" in (version.local or "") or f"{stem}.dist-info/{record.NOTE}" in archive.members:
        raise Error("it is already patched; start from the official wheel")
    metadata = archive.read(folders[0])
    stated = _VERSION_FIELD.search(metadata)
    in_folder = canonicalize_name(stem.partition("-")[0]), stem.partition("-")[2]
    spellings = [str(version), in_folder[1], stated[1].decode("latin-1") if stated else ""]
    if in_folder[0] != name or len({canonicalize_version(s) for s in spellings}) > 1:
        raise Error(f"its file name, its METADATA and its {stem}.dist-info do not agree")

    present = [m for m in release.targets + release.modules if m in archive.members]
    if release.targets and not present:
        raise _no_code(path, metadata)
    files = {member: archive.read(member) for member in present}
    listing = archive.read(f"{stem}.dist-info/RECORD")
    if changed := record.disagreeing(listing, files):
        raise Error(f"{changed[0]} disagrees with the wheel's RECORD; download the wheel again")
    release.warn_if_untested()
    return Official(archive, release, stem, files, metadata, listing)


@contextmanager
def official(series: Series, path: Path) -> Iterator[Official]:
    """Opens and checks a wheel. Any `Error` while it is open names the wheel."""
    try:
        with closing(Archive(path)) as archive:
            yield _inspect(series, path, archive)
    except Error as error:
        raise Error(f"{path}: {error}") from None


def _repack(
    series: Series, source: Path, scratch: Path, change: Callable[[Official], Change]
) -> tuple[str, plan.Plan]:
    """Writes the patched wheel to `scratch`, and returns the name it is to have."""
    with official(series, source) as wheel:
        files, fork = change(wheel)
        old = wheel.stem.split("-")[1]
        label = f"fork.{fork}" if fork else series.revision
        new = f"{old}{'.' if Version(old).local else '+'}tfpatch.{label}"
        folders = (f"{wheel.stem}.dist-info/", f"{wheel.stem}.data/")

        def rename(name: str) -> str:
            return name.replace(f"-{old}", f"-{new}", 1) if name.startswith(folders) else name

        info, archive = folders[0], wheel.archive
        contents = {path: files[path] for path in sorted(files)}
        before = {p: archive.read(p) if p in archive.members else None for p in contents}
        contents[info + "METADATA"] = _VERSION_FIELD.sub(
            b"Version: " + new.encode(), wheel.metadata, count=1
        )
        contents[info + record.NOTE] = record.encode_note(wheel.plan, series.revision, before, fork)
        contents[info + "RECORD"] = record.updated(wheel.record, rename, contents)
        archive.save_as(scratch, rename, contents)
        name, _, tags = source.name.split("-", 2)
        return f"{name}-{new}-{tags}", wheel.plan


def _publish(parts: dict[Path, Path]) -> None:
    """Renames each part to its target, or leaves every target as it was."""
    touched = []
    try:
        for target, part in parts.items():
            if target.is_dir():
                raise Error(f"cannot write to {target}: it is a folder")
            touched.append((target, part))
            with suppress(FileNotFoundError):
                os.replace(target, part.with_suffix(".old"))
            os.replace(part, target)
    except BaseException:
        for target, part in touched:
            if part.with_suffix(".old").exists():
                os.replace(part.with_suffix(".old"), target)
            elif not part.exists():
                target.unlink()
        raise


def build(
    series: Series,
    sources: Sequence[Path],
    out: Path,
    change: Callable[[Official], Change] = by_series,
) -> list[Built]:
    """Patches every wheel of `sources` into `out`, or none of them."""
    # Not `mkdtemp`: on Windows, a wheel would keep that folder's owner-only rights.
    scratch = out / f".tfpatch-{os.urandom(8).hex()}"
    try:
        scratch.mkdir(parents=True)
        parts, built = {}, {}
        for index, source in enumerate(sources):
            part = scratch / f"{index}.part"  # A killed build leaves no unfinished .whl.
            name, release = _repack(series, source, part, change)
            parts[out / name], built[name] = part, Built(out / name, release)
        _publish(parts)
    except OSError as error:
        raise Error(f"cannot write to {out}: {error.strerror}") from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return list(built.values())
