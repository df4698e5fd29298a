"""Packs the states of all workers into bytes. Unpacking runs no code.

A state is JSON in which an array is named by the digest of its bytes. So what
several workers hold alike, such as their best weights, is neither sent nor
stored twice.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from keras.src.backend.common import KerasVariable
from keras.src.callbacks import worker_backup
from keras.src.utils import worker_files

Blobs = dict[str, bytes]


def _blob(data: bytes, blobs: Blobs) -> str:
    digest = hashlib.sha256(data).hexdigest()[:32]
    blobs[digest] = data
    return digest


def encode(value: Any, blobs: Blobs) -> Any:
    """Returns `value` as JSON, and adds the bytes of its arrays to `blobs`."""
    if isinstance(value, (tf.Tensor, tf.Variable, KerasVariable)):
        value = value.numpy()
    if isinstance(value, (np.ndarray, np.generic)) and not value.dtype.names:
        if not value.dtype.isnative:
            value = value.astype(value.dtype.newbyteorder())
        if value.dtype.kind in "OSU":
            items = encode(np.ravel(value).tolist(), blobs)
        else:
            items = _blob(value.tobytes(), blobs)
        dtype = (
            value.dtype.str if value.dtype.kind in "SU" else value.dtype.name
        )
        kind = "array" if isinstance(value, np.ndarray) else "scalar"
        return {kind: [dtype, value.shape, items]}
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, bytes):
        return {"bytes": _blob(value, blobs)}
    if isinstance(value, list):
        return [encode(item, blobs) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value), blobs)}
    if isinstance(value, Mapping):
        return {"dict": encode([list(pair) for pair in value.items()], blobs)}
    raise TypeError(
        "Expected numbers, strings, bytes, `None`, arrays and tensors, in "
        f"lists, tuples and dicts. Received: {value!r} of type {type(value)}"
    )


def can_encode(value: Any) -> bool:
    try:
        encode(value, {})
    except TypeError:
        return False
    return True


def same(first: Any, second: Any) -> bool:
    return encode(first, {}) == encode(second, {})


def decode(value: Any, blobs: Blobs) -> Any:
    if isinstance(value, list):
        return [decode(item, blobs) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "bytes":
        return blobs[content]
    if kind in ("tuple", "dict"):
        return (tuple if kind == "tuple" else dict)(decode(content, blobs))
    dtype, shape, items = content
    if isinstance(items, str):
        array = np.frombuffer(blobs[items], dtype).copy()
    else:
        array = np.array(decode(items, blobs), dtype)
    return array.reshape(shape) if kind == "array" else array[0]


def _join(header: Any, blobs: Blobs) -> bytes:
    sizes = {digest: len(data) for digest, data in blobs.items()}
    line = json.dumps([header, sizes]).encode()
    return b"".join([line, b"\n", *blobs.values()])


def _split(data: bytes) -> tuple[Any, Blobs]:
    start = data.index(b"\n") + 1
    header, sizes = json.loads(data[:start])
    blobs = {}
    for digest, size in sizes.items():
        blobs[digest] = data[start : start + size]
        start += size
    return header, blobs


def pack(model: Any, encoded: Any, blobs: Blobs) -> bytes:
    """Returns the states of `model`'s workers, all of which have to call it."""
    states, digests = zip(*worker_backup.exchange(model, [encoded, [*blobs]]))
    # Of the workers that hold a blob, the first sends it if any other lacks it.
    everywhere = set(blobs).intersection(*digests)
    earlier = everywhere.union(*digests[: worker_files.index_of(model)])
    sent = {key: data for key, data in blobs.items() if key not in earlier}
    for message in worker_backup.exchange(model, _join(None, sent)):
        blobs = {**blobs, **_split(message)[1]}
    return _join(states, dict(sorted(blobs.items())))


def unpack(model: Any, data: bytes) -> Any:
    """The state of this worker, or else the chief's."""
    (states, blobs), index = _split(data), worker_files.index_of(model)
    return decode(states[index if index < len(states) else 0], blobs)
