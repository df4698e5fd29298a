"""Fixes for TensorFlow and Keras, so that compiling or distributing a model keeps its result.

    import tfpatch
    tfpatch.activate()
    import tensorflow as tf

Importing this package imports nothing else of the tool, and never TensorFlow.
"""

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfpatch.verify.compare.modes import Comparison

__all__ = ["Error", "__version__", "activate", "compare", "status"]
__version__ = "1.2.0"


class Error(Exception):
    """A failure that the user can act on; reported without a traceback."""


def warn(message: str) -> None:
    print(f"tfpatch: warning: {message}", file=sys.stderr)


def activate(series: str | os.PathLike[str] | None = None) -> None:
    """Makes this process, and those that it starts, run on every patch that applies.

    No installed file changes and nothing is downloaded. The call does nothing if the patches
    are on already, or if `tfpatch run` has chosen the code.

    Args:
        series: The folder of another series.toml.

    Raises:
        Error: If stock TensorFlow or Keras is imported already, if neither is installed, or if
            a patch does not fit. Nothing has changed then.
    """
    from tfpatch.overlays import memo, overlay_hook

    if not overlay_hook.finders() and (overlay := memo.recall(series)):
        overlay_hook.enter(str(overlay))
    else:
        from tfpatch.overlays import activation

        activation.activate(series)


def compare(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "Comparison":
    """Runs `fn(*args, **kwargs)` eagerly, traced, with unknown dimensions and under XLA.

    Tensors of any kind and NumPy arrays among the arguments are the inputs. `fn` is called about
    fifteen times, and the variables that it touches are put back. This imports TensorFlow.

    Returns:
        A report that is true if all agree up to rounding. Else it names the first op that
        differs, and the caller's line. An error of the eager call is raised as it is.
    """
    from tfpatch.verify.compare import modes

    return modes.compare(fn, args, kwargs)


def status(series: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """Says which patches this process would import, as `tfpatch status --json` does."""
    from tfpatch.reports.status import report
    from tfpatch.series import load

    return report(load(series))
