"""The start of every Python of the command: `sitecustomize` calls `start`."""

import os
from typing import Any

from tfpatch.verify.inside.state import ARM, IS_FIRST, WORKER, refuse
from tfpatch.verify.sandbox import builtin, fence, keeper, libraries
from tfpatch.verify.sandbox.view import View
from tfpatch.verify.wrapping import after_import


def _enter_sandbox() -> None:
    root = os.path.join(ARM.folder, f"tfpatch-view{WORKER}")
    view = View(root, [ARM.scratch, *ARM.free], ARM.caches)
    if IS_FIRST:
        keeper.start(ARM.folder)
        if fence.has_landlock():
            fence.lock(view)
    builtin.install(view)
    libraries.install(view, refuse)
    fence.watch(view, refuse)


def _take_over(loaded: list[Any]) -> None:
    """By now the script has set its own environment."""
    from tfpatch.verify.inside import replay, script

    script.strategy()
    for keras in (module for module in loaded if module.__name__ != "tensorflow"):
        keras.utils.set_random_seed(0)
        replay.install(keras)


def start() -> None:
    _enter_sandbox()
    after_import(["tensorflow", "keras", "tf_keras"], _take_over)
