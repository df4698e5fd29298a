"""Makes one file of a backup, so that one rename publishes all of it.

The weights file gets a group that `load_weights` never visits. It holds the
epoch, the batch, the number of the training run, and any further state. A
checksum follows the file's end, where HDF5 never reads.
"""

from __future__ import annotations

import contextlib
import json
import os
import struct
import zlib
from typing import Any
from typing import Iterator
from typing import NamedTuple

import numpy as np

from keras.src.utils import file_utils
from keras.src.utils import whole_files
from keras.src.utils import worker_files
from keras.src.utils.module_utils import LazyModule

h5py = LazyModule("h5py")
_GROUP = "backup-and-restore"  # No attribute of a model can have this name.
_SEAL = struct.Struct("<2Q")  # The size and the checksum of what precedes it.

ABSENT, DAMAGED, WHOLE = range(3)


class Summary(NamedTuple):
    """What a backup is. The better of two is the greater."""

    status: int
    epoch: int = 0
    batch: int = 0
    run: int = 0  # Unknown for a backup without the group.


def fingerprint(path: str, limit: int = 1 << 62) -> list[int] | None:
    """The size and the checksum of a file, or of its first `limit` bytes."""
    if not file_utils.exists(path):
        return None
    size = checksum = 0
    with file_utils.File(path, "rb") as f:
        while chunk := f.read(min(1 << 18, limit - size)):
            size, checksum = size + len(chunk), zlib.crc32(chunk, checksum)
    return [size, checksum]


def overrides(model: Any, method: str) -> bool:
    from keras.src.models import Model

    function = getattr(getattr(model, method), "__func__", None)
    return function is not getattr(Model, method)


@contextlib.contextmanager
def _local(path: str) -> Iterator[str]:
    local = worker_files.local_path(path)
    with contextlib.ExitStack() as stack:
        if not local:
            local = str(stack.enter_context(whole_files.stage_in()) / "copy")
            if file_utils.exists(path):
                file_utils.copy(path, local)
        yield local


def complete(path: str, progress: list[int], state: bytes) -> None:
    """Adds the group and the checksum, unless the format is a user's."""
    if not h5py.is_hdf5(path):
        return
    with h5py.File(path, "a") as f:
        f.pop(_GROUP, None)
        f[f"{_GROUP}/progress"] = np.array(progress, "int64")
        f[f"{_GROUP}/state"] = np.frombuffer(state, "uint8")
    with open(path, "ab") as f:
        f.write(_SEAL.pack(*fingerprint(path) or ()))


def read_state(path: str) -> bytes:
    """The `state` that `complete` was given. Empty for any other backup."""
    with _local(path) as local:
        if not h5py.is_hdf5(local):
            return b""
        with h5py.File(local, "r") as f:
            return f[_GROUP]["state"][()].tobytes() if _GROUP in f else b""


def _read_through(_: str, item: Any) -> None:
    if isinstance(item, h5py.Dataset):
        item[()]


def _progress_of_weights(path: str) -> list[int] | None:
    """What the group holds, if there is one. `None` for a damaged file."""
    size = max(os.path.getsize(path) - _SEAL.size, 0)
    found = fingerprint(path, size)  # This raises if the disk fails.
    with open(path, "rb") as f:
        f.seek(size)
        seal = list(_SEAL.unpack(f.read().ljust(_SEAL.size)))
    if seal[0] == size and seal != found:
        return None
    try:
        with h5py.File(path, "r") as f:
            f.visititems(_read_through)
            return f[_GROUP]["progress"][()].tolist() if _GROUP in f else []
    except (OSError, KeyError, RuntimeError, ValueError) as error:
        if "errno" in str(error).lower():  # So HDF5 quotes a failed read.
            raise
        return None


def noted(path: str) -> list[int] | None:
    """The epoch and the batch in a metadata file. `None` if it is damaged."""
    if not file_utils.exists(path):
        return [0, 0]
    with contextlib.suppress(KeyError, TypeError, ValueError):
        metadata = json.loads(worker_files.read_text(path) or "")
        return [metadata["epoch"], metadata.get("batch", 0)]
    return None


def examine(model: Any, weights_path: str, metadata_path: str) -> Summary:
    """Reads a backup to its end, and changes neither it nor `model`."""
    if not file_utils.exists(weights_path):
        return Summary(ABSENT)
    with _local(weights_path) as local:
        foreign = overrides(model, "load_weights") and not h5py.is_hdf5(local)
        found = [] if foreign else _progress_of_weights(local)
    if found == []:
        found = noted(metadata_path)
    return Summary(WHOLE, *found) if found else Summary(DAMAGED)
