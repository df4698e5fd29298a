"""Checks that all workers run the same releases and patches."""

from __future__ import annotations

import functools
import inspect
import json
import sys
import zlib
from typing import Any

import tensorflow as tf

from keras.src import version
from keras.src.backend.tensorflow.workers.group import WorkerGroup

_BACKEND = "keras.src.backend.tensorflow"
# The modules that decide which collectives a worker runs, and on what.
_ROOTS = (
    f"{_BACKEND}.trainer",
    f"{_BACKEND}.optimizer",
    "keras.src.callbacks.backup_and_restore",
    "keras.src.layers.normalization.batch_normalization",
    "keras.src.losses.loss",
    "keras.src.optimizers.loss_scale_optimizer",
    "keras.src.trainers.trainer",
)
_HELPERS = (f"{_BACKEND}.replicas.", f"{_BACKEND}.workers.")


def _checksum(module: Any) -> int:
    """Zero for a module that was installed without its source."""
    try:
        source = module.__loader__.get_source(module.__name__)
    except (AttributeError, ImportError):
        source = None
    return zlib.crc32((source or "").encode())


@functools.lru_cache(maxsize=None)
def _code() -> dict[str, int]:
    """The checksums of the `_ROOTS`, and of the `_HELPERS` that they use."""
    found: dict[str, int] = {}
    pending = list(_ROOTS)
    while pending:
        name = pending.pop()
        if name in found or name not in sys.modules:
            continue
        found[name] = _checksum(sys.modules[name])
        for value in list(vars(sys.modules[name]).values()):
            # Not `isinstance`, which would make a lazy module load.
            if type(value) is type(sys):
                home = value.__name__
            elif type(value) is type(_checksum) or inspect.isclass(value):
                home = value.__module__
            else:
                continue
            if str(home).startswith(_HELPERS):
                pending.append(home)
    return found


def compare(workers: WorkerGroup, at: str) -> None:
    """Raises on all workers unless all are `at` one place in the same code."""
    own = {"TensorFlow": tf.__version__, "Keras": version.__version__}
    described = json.dumps([own, _code()], sort_keys=True)
    digests = workers.gather([zlib.crc32(described.encode())], at)
    if all(digest == digests[0] for digest in digests):
        return
    releases, codes = zip(*workers.share([own, _code()], at))
    for name in own:
        found = [release[name] for release in releases]
        if len(set(found)) > 1:
            raise RuntimeError(
                f"The workers run different releases of {name}. Install the "
                f"same one on all. Received: {workers.contrast(found)}"
            )
    differences = _differences(workers, codes)
    if differences:
        raise RuntimeError(
            "The workers run Keras with different patches. Start all in the "
            f"same way, from the same files. Received: {'; '.join(differences)}"
        )


def _differences(workers: WorkerGroup, codes: Any) -> list[str]:
    found = []
    for name in sorted(set().union(*codes)):
        sums = [code.get(name) for code in codes]
        lacking = [i for i, each in enumerate(sums) if each is None]
        first = next((each for each in sums if each), None)
        others = [i for i, each in enumerate(sums) if each and each != first]
        if lacking:
            found.append(f"`{name}` is not in use on {workers.names(lacking)}")
        elif others:
            found.append(
                f"`{name}` on {workers.names(others)} differs from that on "
                f"{workers.names([sums.index(first)])}"
            )
    return found
