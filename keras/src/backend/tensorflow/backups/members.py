"""Finds the callbacks that have state, and when a backup can hold all of it.

A backup waits for the last such callback, so that all of them have seen the
same batches. But a user's code that runs meanwhile may read the backup, or end
the process. For that code the backup is also written at its usual moment. A
subclass may add to what it has just saved, so it saves at that moment only.
"""

from __future__ import annotations

import collections
import inspect
import json
from typing import Any
from typing import NamedTuple

from keras.src.callbacks import worker_backup
from keras.src.callbacks.model_checkpoint import ModelCheckpoint

_METHODS = ("get_backup_state", "set_backup_state")


def _defines(callback: Any, method: str) -> bool:
    # A mock or a proxy answers to every name.
    return inspect.getattr_static(callback, method, None) is not None


def is_builtin(callback: Any, method: str) -> bool:
    module = getattr(getattr(callback, method, None), "__module__", None)
    return str(module).startswith("keras.src.callbacks.")


def of(callbacks: list[Any]) -> dict[str, Any]:
    """The callbacks that have state, by class and by place among their like."""
    members = {}
    counts: collections.Counter[str] = collections.Counter()
    for callback in callbacks:
        name = type(callback).__name__
        defined = [method for method in _METHODS if _defines(callback, method)]
        if len(defined) == 1:
            raise TypeError(
                f"To be backed up, a callback needs both of {_METHODS}. "
                f"Received: {name}, which has only `{defined[0]}`"
            )
        if defined:
            members[f"{name} {counts[name]}"] = callback
            counts[name] += 1
    return members


class Timing(NamedTuple):
    """When one `BackupAndRestore` saves.

    Attributes:
        at_once: At its own turn.
        later: After the callbacks that have state.
        early: The state of some of those changes after its turn.
    """

    at_once: bool
    later: bool
    early: bool


def _facts(backup: Any, following: list[Any]) -> list[bool]:
    by_epoch = backup.save_freq == "epoch"
    hooks = ["on_train_batch_end", "on_batch_end"]
    hooks = ["on_epoch_end"] if by_epoch else hooks

    def is_custom(callback: Any) -> bool:
        return not all(is_builtin(callback, hook) for hook in hooks)

    def has_state(callback: Any) -> bool:
        return _defines(callback, _METHODS[0])

    def may_look(callback: Any) -> bool:
        aware = has_state(callback) and not is_builtin(callback, _METHODS[0])
        return is_custom(callback) and not aware

    def changes(callback: Any) -> bool:
        counts = isinstance(callback, ModelCheckpoint) and (
            getattr(callback, "save_freq", "epoch") != "epoch"
        )
        acts = by_epoch or counts or is_custom(callback)
        return has_state(callback) and acts

    return [
        is_custom(backup),
        any(map(may_look, following)),
        any(map(changes, following)),
    ]


def _shared(model: Any, value: Any) -> list[Any]:
    messages = worker_backup.exchange(model, json.dumps(value).encode())
    return [json.loads(message) for message in messages]


def plan(
    model: Any, callbacks: list[Any], backups: list[Any]
) -> tuple[int, list[Timing]]:
    """How many callbacks a later save follows, and the timing of each backup.

    A save is a collective, so all workers come to the same timings.
    """
    places = {id(callback): i + 1 for i, callback in enumerate(callbacks)}
    members = of(callbacks)
    end = max(places[id(member)] for member in members.values())
    if any(keys != list(members) for keys in _shared(model, list(members))):
        end = len(callbacks)  # The one place that all workers have.
    own = [_facts(b, callbacks[places[id(b)] : end]) for b in backups]
    timings = []
    for of_workers in zip(*_shared(model, own)):
        subclass, looked_at, early = map(any, zip(*of_workers))
        later = early and not subclass
        timings.append(Timing(looked_at or not later, later, early))
    return end, timings
