"""`tfpatch run`: a command on the patched code, or on another choice of code."""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfpatch import Error, installed, warn
from tfpatch.overlays import overlay
from tfpatch.series import Series, all_but, dependants

# Python's flags up to one with which it would not find the overlay.
_ISOLATED = re.compile(r"python[\d.]*(?:\.exe)?(?: -[WX] ?\S+| -[^\Wcm]+)* -[^\WcmWX]*([EIS])")


def patched(installs: Sequence[installed.Install], without: Sequence[str]) -> overlay.Wanted:
    """The files of all patches but those, and what tests import."""
    return [(i, i.plan.support | i.plan.apply(i.stock(), without)) for i in installs]


def environment(
    series: Series,
    without: Sequence[str] = (),
    stock: bool = False,
    edit: Path | None = None,
    checkout: Path | None = None,
    since: str | None = None,
    only: Sequence[str] = (),
) -> dict[str, str]:
    """The command's environment. The arguments are the flags of `run`; `checkout` is --fork."""
    series.require([*without, *only])
    installs = installed.find(series)
    wanted: overlay.Wanted
    if checkout:
        from tfpatch.checkouts import fork

        choice, wanted = "--fork", fork.wanted(series, checkout, since)
    elif edit:
        from tfpatch.editing import workspace

        choice, wanted = "--edit", [(i, workspace.files_for(edit, i)) for i in installs]
    elif stock:
        choice, wanted = "--stock", [(i, i.plan.support | i.stock()) for i in installs]
    elif only:
        choice, wanted = "--only", patched(installs, all_but(series.patches, only))
        if idle := [name for name in only if all(name not in i.plan.digests for i in installs)]:
            warn(f"what is installed does not take {', '.join(idle)}")
    else:
        choice = "--without" if without else ""
        wanted = patched(installs, without)
        patches = [step.patch for install in installs for step in install.plan.steps]
        if others := dependants(patches, without):
            warn(f"also leaving out what needs {' or '.join(without)}: {', '.join(others)}")
    for install in installs:
        install.plan.warn_if_untested()
    return overlay.variables(overlay.make(wanted, choice, checkout))


def isolating_flag(command: Sequence[str]) -> str | None:
    found = _ISOLATED.match(" ".join([Path(command[0]).name, *command[1:]]))
    return found[1] if found else None


def resolved(command: Sequence[str], env: dict[str, str]) -> list[str]:
    """`command` with the path of its program."""
    program = shutil.which(command[0], path=env["PATH"])
    if program is None:
        raise Error(f"cannot run {command[0]}: there is no such program")
    if flag := isolating_flag([program, *command[1:]]):
        warn(f"python -{flag} runs the installed code; call tfpatch.activate() instead")
    return [program, *command[1:]]


def on_workers(
    series: Series,
    command: Sequence[str],
    env: dict[str, str],
    count: int,
    restarts: int = 0,
    **options: Any,
) -> int:
    """Runs `command` as `count` workers. `options` are those of `Workers`."""
    from tfpatch.workers import Workers
    from tfpatch.workers.command import run

    releases = [i.plan for i in installed.find(series) if i.plan.package.name == "tensorflow"]
    old = [release for release in releases if release.version.release < (2, 3)]
    if old and not options.get("open_ports"):
        raise Error(
            f"the ports of {old[0]} cannot be guarded, and whoever reaches one can run code as "
            "you. Upgrade to 2.3 or, behind a firewall, start the workers anyway with --open-ports"
        )
    return run(lambda: Workers(resolved(command, env), count, env, **options), restarts)


def execute(command: Sequence[str], env: dict[str, str], become: bool) -> int:
    """Runs `command`. With `become`, it takes this process's place where the system allows."""
    words = resolved(command, env)
    if become and os.name == "posix":
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execve(words[0], words, env)
    with subprocess.Popen(words, env=env) as child:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # A terminal sends Ctrl-C to both.
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
        status = child.wait()
    return 128 - status if status < 0 else status
