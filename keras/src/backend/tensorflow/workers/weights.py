"""Checks that all workers have the same weights and learning rate.

They only exchange gradients, so a difference stays, and no log shows it.
"""

from __future__ import annotations

import contextlib
import math
import warnings
import zlib
from typing import Any
from typing import Iterator
from typing import NoReturn

import numpy as np
import tensorflow as tf

from keras.src import backend
from keras.src.backend.tensorflow.loop.part import Part

_BUCKETS = 16
_CHUNK = _BUCKETS << 16
# Weights near zero keep the rounding errors of when they were about this large.
_USUAL_SIZE = 0.1


class _DifferenceError(RuntimeError):
    pass


class SameWeights(Part):
    """Compares around `fit`, after each epoch, and as `evaluate` starts."""

    @contextlib.contextmanager
    def around_call(self) -> Iterator[None]:
        yield
        if self.loop.name == "fit":
            try:
                _compare(self.loop, "as `fit` ends")
            except _DifferenceError as error:
                # An error would keep the script from saving its model.
                warnings.warn(str(error), stacklevel=2)

    def begin(self) -> None:
        if self.loop.name != "predict" and not self.loop.fit:
            _compare(self.loop, f"as `{self.loop.name}` starts")

    def end_epoch(self) -> None:
        _compare(self.loop, "after an epoch")


def _compare(loop: Any, when: str) -> None:
    """Raises on all workers if one differs by more than rounding."""
    model, workers = loop.model, loop.workers
    at = f"comparing weights {when}"
    wanted = not getattr(model, "workers_may_differ", False)
    variables = _shared(model) if wanted else []
    rate = _learning_rate(model) if wanted else None
    checksum = zlib.crc32(repr(rate).encode())
    for variable in variables:
        checksum = zlib.crc32(_local(variable).view("uint8"), checksum)
    rows = workers.exchange([wanted, checksum], at)
    if all(row == rows[0] for row in rows) or not all(row[0] for row in rows):
        return

    def fail(what: str, received: str) -> NoReturn:
        raise _DifferenceError(
            f"The workers have different {what} {when}. Whatever changes them, "
            "such as `set_weights`, `load_weights`, `ReduceLROnPlateau` or "
            "`restore_best_weights`, has to run on every worker. If this is "
            "meant, set `model.workers_may_differ = True`. "
            f"Received: {received}"
        )

    steps = getattr(_optimizer(model), "_iterations", None)
    own = (
        rate,
        int(_local(steps)[0]) if isinstance(steps, backend.Variable) else 0,
        [(_epsilon(v), math.prod(v.shape)) for v in variables],
        [_sketch(_local(v)) for v in variables],
    )
    rates, steps, kinds, sketches = zip(*workers.exchange(own, at))
    known = [each for each in rates if each is not None]
    if not np.allclose(known, known[:1], 1e-4, 1e-12, equal_nan=True):
        shown = [each if each is None else f"{each:.6g}" for each in rates]
        fail("learning rates", f"`learning_rate` is {workers.contrast(shown)}")
    if any(each != kinds[0] for each in kinds):
        sizes = [
            f"{sum(size for _, size in each)} numbers in {len(each)} variables"
            for each in kinds
        ]
        fail("sets of trainable weights", workers.contrast(sizes))
    for variable, (eps, size), found in zip(
        variables, kinds[0], zip(*sketches)
    ):
        # Machines that round differently drift apart as a random walk does.
        share = max(1e-4, 4 * eps * math.sqrt(max(steps) + 1))
        others = [
            index
            for index, sketch in enumerate(found)
            if not _near(sketch, found[0], size, share)
        ]
        if others:
            fail(
                "weights",
                f"`{variable.path}` on {workers.names(others)} differs from "
                f"that on {workers.names([0])}",
            )


def _shared(model: Any) -> list[Any]:
    """The trainable weights, but for those that each replica overwrites."""
    return [
        variable
        for variable in model.trainable_weights
        if not getattr(variable, "overwrite_with_gradient", False)
    ]


def _optimizer(model: Any) -> Any:
    optimizer = getattr(model, "optimizer", None)
    return getattr(optimizer, "inner_optimizer", optimizer)


def _learning_rate(model: Any) -> float | None:
    """A schedule or function is not called. Its effect shows in the weights."""
    rate = getattr(_optimizer(model), "_learning_rate", None)
    if not isinstance(rate, backend.Variable):
        return None
    return float(_local(rate)[0])


def _local(variable: Any) -> Any:
    """The flat value on this worker's first replica. It takes no collective."""
    value = variable.value
    if isinstance(value, tf.distribute.DistributedValues):
        value = value.values[0]
    return np.ravel(value.numpy())


def _epsilon(variable: Any) -> float:
    dtype = tf.as_dtype(variable.dtype).real_dtype
    if dtype.name not in ("bfloat16", "float16", "float32", "float64"):
        return 0.0
    return 2.0**-7 if dtype == tf.bfloat16 else float(np.finfo(dtype.name).eps)


def _sketch(values: Any) -> list[float]:
    """A few sums with random signs, which about keep lengths and distances."""
    if np.iscomplexobj(values):
        values = values.view(values.real.dtype)
    sums = np.zeros(_BUCKETS)
    for start in range(0, len(values), _CHUNK):
        part = values[start : start + _CHUNK].astype("float64")
        part = np.pad(part, (0, -len(part) % _BUCKETS))
        rng = np.random.RandomState(start // _CHUNK)
        part *= 2 * rng.randint(2, size=len(part), dtype="int8") - 1
        with np.errstate(all="ignore"):
            sums += part.reshape(-1, _BUCKETS).sum(0)
    return sums.tolist()


def _near(sketch: Any, other: Any, size: int, share: float) -> bool:
    both = np.array([sketch, other])
    finite = np.isfinite(both)
    if not finite.all():  # A run that has diverged everywhere is not at fault.
        return bool(finite[0].all() == finite[1].all())
    length = math.hypot(*other) + _USUAL_SIZE * math.sqrt(size)
    return math.dist(sketch, other) <= share * length
