"""Finds the callbacks that have state, and when a backup can hold all of it."""

from __future__ import annotations

import collections
import inspect
from typing import Any

from keras.src.callbacks import worker_backup
from keras.src.callbacks.backup_and_restore import BackupAndRestore

_METHODS = ("get_backup_state", "set_backup_state")


def has_state(owner: Any) -> bool:
    # A mock or a proxy answers to every name.
    found = [m for m in _METHODS if inspect.getattr_static(owner, m, None)]
    if len(found) == 1:
        raise TypeError(
            f"To be backed up, an object needs both of {_METHODS}. "
            f"Received: {type(owner).__name__}, which has only `{found[0]}`"
        )
    return bool(found)


def is_builtin(callback: Any, *methods: str) -> bool:
    found = (getattr(getattr(callback, m), "__module__", "") for m in methods)
    return all(str(name).startswith("keras.src.callbacks.") for name in found)


def of(callbacks: list[Any]) -> dict[str, Any]:
    """The callbacks that have state, by class and by place among their like."""
    members = {}
    counts: collections.Counter[str] = collections.Counter()
    for callback in filter(has_state, callbacks):
        name = type(callback).__name__
        members[f"{name} {counts[name]}"] = callback
        counts[name] += 1
    return members


def plan(model: Any, callbacks: list[Any], backup: Any) -> tuple[int, bool]:
    """Returns how many callbacks `backup` waits for, or 0, and if it may move.

    It may not move past a user's code, which may copy the backup or end the
    process. A save is a collective, so all workers come to one answer.
    """
    by_epoch = backup.save_freq == "epoch"
    hooks = ["on_train_batch_end", "on_batch_end"]
    hooks = ["on_epoch_end"] if by_epoch else hooks
    start = end = [c is backup for c in callbacks].index(True) + 1
    for place, callback in enumerate(callbacks[start:], start + 1):
        counts = getattr(callback, "save_freq", "epoch") != "epoch"
        acts = by_epoch or counts or not is_builtin(callback, *hooks)
        if acts and not isinstance(callback, BackupAndRestore):
            end = place if has_state(callback) else end
    own = [end > start, list(of(callbacks))]
    waits, keys = zip(*worker_backup.exchange(model, own))
    if any(each != keys[0] for each in keys):
        end = len(callbacks)  # The one place that all workers have.
    free = is_builtin(backup, *hooks) and all(
        is_builtin(c, *hooks)
        or (has_state(c) and not is_builtin(c, _METHODS[0]))
        for c in callbacks[start:end]
    )
    return end * any(waits), all(worker_backup.exchange(model, free))
