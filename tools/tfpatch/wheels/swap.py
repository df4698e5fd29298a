"""Swapping wheels in an environment: which ones may be built for it, and pip's commands."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from tfpatch import Error, installed, warn
from tfpatch.installed import record
from tfpatch.series import Series
from tfpatch.wheels import download, wheel

IN_PLACE = "call tfpatch.activate() or use `tfpatch run`, which leave it in place"

_FORCE = ["--force-reinstall", "--no-deps"]


def _swappable(series: Series) -> list[installed.Install]:
    installs = installed.find(series)
    foreign = [f"{i} is {i.foreign_build}" for i in installs if i.foreign_build]
    advice = f"{'; '.join(foreign)}, which the index's wheel would replace. Instead, "
    if len(foreign) == len(installs):
        raise Error(advice + IN_PLACE)
    if foreign:
        warn(advice + IN_PLACE)
    if any(install.installer == "uv" for install in installs):
        warn("in a locked project, `uv run` puts the stock wheels back. There, " + IN_PLACE)
    return [install for install in installs if not install.foreign_build]


def build(
    series: Series, sources: Sequence[str], out: Path, pip_options: Sequence[str] = ()
) -> list[wheel.Built]:
    """Patches the wheels that `sources` name, by default those of what is installed."""
    installs = {} if sources else {i.plan.distribution: i for i in _swappable(series)}

    def change(source: wheel.Official) -> wheel.Change:
        install = None if pip_options else installs.get(source.plan.distribution)
        if install and record.libraries_differ(install.record, source.record):
            raise Error(f"the installed {install} is another build than this. Instead, {IN_PLACE}")
        return wheel.by_series(source)

    # `===` matches the official version only, never a patched one.
    pins = [f"{name}==={install.plan.version}" for name, install in installs.items()]
    with download.wheels(series, sources or pins, pip_options) as paths:
        return wheel.build(series, paths, out, change)


def _release(path: str | Path) -> tuple[str, Version]:
    name, version, _, _ = parse_wheel_filename(Path(path).name)
    return name, record.unpatched(str(version))


def install_commands(series: Series, built: Sequence[wheel.Built]) -> list[list[str]]:
    """pip passes over a version that it has, so wheels for what is installed are forced."""
    here = {(name, record.unpatched(v)) for name, v in installed.versions(series).items()}
    new = [str(path) for path, _ in built if _release(path) not in here]
    same = [str(path) for path, _ in built if _release(path) in here]
    pip = [sys.executable, "-m", "pip", "install"]
    return [[*pip, *flags, *paths] for flags, paths in [([], new), (_FORCE, same)] if paths]


def roll_back_command(built: Sequence[wheel.Built], sources: Sequence[str]) -> list[str]:
    files = {_release(source): source for source in sources if download.is_file(source)}
    words = [
        # The index has no vendor's build.
        (version.local and files.get((name, version))) or f"{name}==={version}"
        for name, version in (_release(path) for path, _ in built)
    ]
    return [sys.executable, "-m", "pip", "install", *_FORCE, *dict.fromkeys(words)]


def install(commands: Sequence[Sequence[str]]) -> None:
    for command in commands:
        if subprocess.run(command, check=False).returncode:
            raise Error("pip could not install the wheels; see its message above")


def _quoted(word: str) -> str:
    return '"' + re.sub(r"[$`]", r"`\g<0>", word) + '"'


def shell_line(command: Sequence[str], windows: bool = os.name == "nt") -> str:
    """`command` for a POSIX shell, or for PowerShell."""
    if not windows:
        return shlex.join(command)
    words = [w if re.fullmatch(r"[\w+=:./\\-]+", w) else _quoted(w) for w in command]
    return " ".join(words if words[0] == command[0] else ["&", *words])
