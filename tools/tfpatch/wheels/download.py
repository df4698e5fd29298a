"""Turns requirements into official wheel files, through the user's pip."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from tfpatch import Error, installed
from tfpatch.series import Series, plan

_NEWEST_GLIBC = 50
_UNREACHABLE = re.compile(r"connection error|Max retries exceeded|connection broken|timed out")


def is_file(argument: str) -> bool:
    if "@" in argument and "://" in argument:
        return False
    return argument.lower().endswith(".whl") or "/" in argument or os.path.isfile(argument)


def platform_options(platforms: Sequence[str], python_version: str | None) -> list[str]:
    """pip's options for another machine. It takes a Linux tag to the letter, so older follow."""
    tags = []
    for platform in platforms:
        tags.append(platform)
        if linux := re.fullmatch(r"(?:linux|manylinux_2_(\d+))_(\w+)", platform):
            glibc = range(int(linux[1] or _NEWEST_GLIBC), 4, -1)
            tags += [f"manylinux_2_{minor}_{linux[2]}" for minor in glibc]
            tags += [f"manylinux2014_{linux[2]}"] * (17 in glibc)
    options = [f"--platform={tag}" for tag in dict.fromkeys(tags)]
    return options + ([f"--python-version={python_version}"] if python_version else [])


def _check(series: Series, argument: str) -> None:
    """Refuses what can be refused before a download of several hundred MB."""
    try:
        requirement = Requirement(argument)
    except InvalidRequirement as error:
        reason = str(error).splitlines()[0]
        raise Error(f"{argument!r} is neither a wheel file nor a requirement: {reason}") from None
    name = canonicalize_name(requirement.name)
    if name not in series.distributions and name in installed.versions(series):
        return  # It provides one of the packages under another name.
    plan.packages_of(series, name)
    for clause in requirement.specifier:
        if clause.operator in ("==", "==="):
            try:
                version = Version(clause.version.removesuffix(".*"))
            except InvalidVersion:
                continue  # `===` takes any string; pip will not find it.
            if len(version.release) > 1:
                plan.make(series, name, version)


def _download(requirement: str, folder: Path, pip_options: Sequence[str]) -> list[Path]:
    folder.mkdir()
    log = folder / "pip.log"
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
    command += ["--dest", str(folder), "--log", str(log), *pip_options, requirement]
    env = {"PIP_RETRIES": "2", "PIP_DISABLE_PIP_VERSION_CHECK": "1", **os.environ}
    # pip's progress goes to stderr, which leaves stdout to our own report.
    failed = subprocess.run(command, stdout=2, env=env, check=False).returncode
    found = sorted(folder.glob("*.whl"))
    if found and not failed:
        return found
    if not log.exists():
        cause = "pip did not run; see its message above"
    elif not failed:
        cause = "its marker excludes this machine"
    elif _UNREACHABLE.search(text := log.read_text(errors="replace")):
        cause = "the package index cannot be reached; check the network, or pass a wheel file"
    elif "No matching distribution" in text:
        cause = "the index has no such wheel for this platform and Python version"
    else:
        cause = "pip failed; see its message above"
    raise Error(f"cannot download {requirement}: {cause}")


@contextmanager
def wheels(
    series: Series, arguments: Sequence[str], pip_options: Sequence[str] = ()
) -> Iterator[list[Path]]:
    """The wheel files that `arguments` name; downloads last as long as the context."""
    for argument in arguments:
        if not is_file(argument):
            _check(series, argument)
    with tempfile.TemporaryDirectory(prefix="tfpatch-") as scratch:
        paths = []
        for index, argument in enumerate(arguments):
            if is_file(argument):
                paths.append(Path(argument))
            else:
                paths += _download(argument, Path(scratch, str(index)), pip_options)
        yield paths
