"""Python imports this as it starts, since `verify` puts its folder on PYTHONPATH."""

import os
import sys
from importlib import machinery, util

_HERE = os.path.dirname(__file__)

if "TFPATCH_ARM" in os.environ:
    is_first = "TFPATCH_RUN" not in os.environ
    sys.path.append(os.path.normpath(os.path.join(_HERE, "../../..")))  # For another Python.
    try:
        from tfpatch.verify.inside import hook

        sys.path.pop()
        hook.start()
    except Exception as error:
        if is_first:  # Python would print the error, and run the script unguarded.
            sys.stderr.write(f"{sys.executable} cannot be guarded: {error!r}\n")
            os._exit(2)
        raise

# The one that this file hides.
_spec = machinery.PathFinder.find_spec("sitecustomize", sys.path[sys.path.index(_HERE) + 1 :])
if _spec and _spec.loader:
    _spec.loader.exec_module(util.module_from_spec(_spec))
