"""`tfpatch.activate()`: puts the overlay of `tfpatch run` into a process that is running."""

import contextlib
import os
import sys

from tfpatch import Error, installed, warn
from tfpatch.installed import Install, record
from tfpatch.overlays import memo, overlay, overlay_hook
from tfpatch.series import load
from tfpatch.series.plan import Files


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


def _activate(folder: str | os.PathLike[str] | None) -> None:
    series = load(folder)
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
    made = overlay.make(wanted)
    inputs = [series.root / file for file in series.files]
    for install in installs:
        install.plan.warn_if_untested()
        inputs += [install.root, *(install.root / path for path in install.files)]
    if not any(install.plan.untested for install in installs):  # That warning has to recur.
        with contextlib.suppress(OSError):
            memo.remember(folder, made, inputs, list(series.tops))
    overlay_hook.enter(str(made))


def activate(folder: str | os.PathLike[str] | None) -> None:
    try:
        _activate(folder)
    except OSError as error:
        raise Error(str(error)) from error
