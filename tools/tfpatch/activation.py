"""`tfpatch.activate()`: puts the overlay of `tfpatch run` into a process that is running."""

import os
import sys
from pathlib import Path

from tfpatch import Error, installed, overlay, record, warn
from tfpatch.installed import Install
from tfpatch.plan import Files
from tfpatch.series import DEFAULT_ROOT, Series, load


def _wanted(install: Install) -> Files:
    if not record.fork_of(install.note):
        return install.plan.apply(install.stock())
    # Replacing a fork's code with the series' would undo its author's changes.
    if missing := install.plan.missing_from(install.files):
        raise Error(
            f"{install} is built from a fork that lacks or has changed {', '.join(missing)}; "
            "export them to the fork, or choose the series' code with `tfpatch run`"
        )
    return install.files


def _activate(series: Series) -> None:
    installs = installed.find(series)
    if strangers := installed.strangers(series, installs):
        raise Error(strangers[0])
    if choice := overlay.choice(installs):
        warn(f"activate() does nothing under `tfpatch run {choice}`")
        return
    wanted = [(install, _wanted(install)) for install in installs]
    lacking = [i for i, files in wanted if not files.items() <= overlay.visible(i).items()]
    if not lacking:
        return
    if imported := sorted({i.plan.top for i in lacking}.intersection(sys.modules)):
        raise Error(
            f"{' and '.join(imported)}: already imported, without the patches. Restart Python (in "
            "a notebook, the kernel), and call tfpatch.activate() first, before any import of "
            "TensorFlow or Keras"
        )
    overlay.enter(wanted)
    for install in installs:
        install.plan.warn_if_untested()


def activate(folder: str | os.PathLike[str] | None) -> None:
    try:
        _activate(load(Path(folder or DEFAULT_ROOT)))
    except OSError as error:
        raise Error(str(error)) from error
