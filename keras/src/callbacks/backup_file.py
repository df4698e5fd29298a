"""Makes one file of a backup, so that one rename publishes all of it.

The weights file gets a group that `load_weights` never visits. It holds the
epoch, the batch, the number of the training run, and any further state.
`training_metadata.json` repeats the first two, for Keras without this module.
"""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from typing import Any
from typing import Iterator
from typing import NamedTuple

import numpy as np

from keras.src.utils import file_utils
from keras.src.utils import worker_files

try:
    import h5py
except ImportError:
    h5py = None

# No attribute of a model can have this name.
_GROUP = "backup-and-restore"

ABSENT, DAMAGED, WHOLE = range(3)


class Summary(NamedTuple):
    """What a backup is. The better of two is the greater."""

    status: int
    epoch: int = 0
    batch: int = 0
    run: int = 0  # Unknown for a backup without the group.


@contextlib.contextmanager
def _opened(path: str) -> Iterator[Any]:
    with contextlib.ExitStack() as stack:
        local = worker_files.local_path(path)
        if local is None:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            local = os.path.join(folder, "copy.h5")
            file_utils.copy(path, local)
        with open(local, "rb"):  # To be refused a file is not to find damage.
            pass
        yield local


def add(
    path: str, epoch: int, batch: int, run: int, state: bytes = b""
) -> None:
    """Completes a local weights file, unless its format is a user's."""
    if not h5py.is_hdf5(path):
        return
    with h5py.File(path, "a") as f:
        group = f.create_group(_GROUP)
        group["progress"] = np.array([epoch, batch, run], "int64")
        group["state"] = np.frombuffer(state, "uint8")


def read_state(path: str) -> bytes:
    """The `state` that `add` was given. Empty for any other backup, or none."""
    if not file_utils.exists(path):
        return b""
    with _opened(path) as local:
        if not h5py.is_hdf5(local):
            return b""
        with h5py.File(local, "r") as f:
            return f[_GROUP]["state"][()].tobytes() if _GROUP in f else b""


def _read_through(_: str, item: Any) -> None:
    if isinstance(item, h5py.Dataset):
        item[()]


def _has_own_format(model: Any) -> bool:
    from keras.src.models import Model

    return type(model).load_weights is not Model.load_weights


def examine(model: Any, weights_path: str, metadata_path: str) -> Summary:
    """Reads a backup to its end, and changes neither it nor `model`."""
    if not file_utils.exists(weights_path):
        return Summary(ABSENT)
    with _opened(weights_path) as local:
        try:
            if h5py.is_hdf5(local) or not _has_own_format(model):
                with h5py.File(local, "r") as f:
                    f.visititems(_read_through)
                    if _GROUP in f:
                        progress = f[_GROUP]["progress"][()].tolist()
                        return Summary(WHOLE, *progress)
        except BlockingIOError:  # Another process has locked it.
            raise
        except (OSError, KeyError, RuntimeError, ValueError):
            return Summary(DAMAGED)
    if not file_utils.exists(metadata_path):
        return Summary(WHOLE)
    try:
        metadata = json.loads(worker_files.read_text(metadata_path) or "")
        return Summary(WHOLE, metadata["epoch"], metadata.get("batch", 0))
    except (KeyError, TypeError, ValueError):
        return Summary(DAMAGED)
