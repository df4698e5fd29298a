"""The start of every Python of the command: `sitecustomize` calls `start`."""

import os
from typing import Any

from tfpatch.verify.inside.state import ARM, IS_FIRST, PLAN, WORKER, refuse
from tfpatch.verify.sandbox import builtin, fence, keeper, libraries
from tfpatch.verify.sandbox.view import View
from tfpatch.verify.wrapping import after_import


def _enter_sandbox() -> None:
    root = os.path.join(PLAN.folder, f"tfpatch-view{WORKER}")
    view = View(root, [PLAN.scratch, *PLAN.free], PLAN.caches)
    if IS_FIRST:
        keeper.start(PLAN.folder)
        os.environ["TFPATCH_RUN"] = str(os.getpid())
        if fence.has_landlock():
            fence.lock(view)
    builtin.install(view)
    libraries.install(view, refuse)
    fence.watch(view, refuse)


def _take_over(loaded: list[Any]) -> None:
    """By now the script has set its own environment."""
    from tfpatch.verify.inside import fit, names, script
    from tfpatch.verify.inside.loops import steps

    script.install()
    for keras in (module for module in loaded if module.__name__ != "tensorflow"):
        keras.utils.set_random_seed(0)
        if ARM.reference:
            names.install(keras)
        if not PLAN.loop:
            fit.install(keras)
        if not PLAN.fit and (PLAN.loop or ARM.reference):
            steps.install(keras)


def start() -> None:
    if IS_FIRST:  # The launcher was told that there are none, so that it shares none out.
        del os.environ["CUDA_VISIBLE_DEVICES"]
        os.environ.update({} if PLAN.cuda is None else {"CUDA_VISIBLE_DEVICES": PLAN.cuda})
    _enter_sandbox()
    after_import(["tensorflow", "keras", "tf_keras"], _take_over)
