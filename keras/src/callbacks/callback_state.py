"""What Keras's own callbacks put in a backup, and how they take it back."""

from __future__ import annotations

import csv
import io
import warnings
from typing import Any

import numpy as np

from keras.src import ops
from keras.src.callbacks import backup_file
from keras.src.callbacks import worker_backup
from keras.src.utils import file_utils
from keras.src.utils import worker_files

_KEPT = (
    *("monitor", "best", "wait", "cooldown_counter", "stopped_epoch"),
    *("best_epoch", "best_weights", "_batches_seen_since_last_saving"),
    "_last_batch_seen",
)


def of_monitor(callback: Any) -> dict[str, Any]:
    state = {n: getattr(callback, n) for n in _KEPT if hasattr(callback, n)}
    return {**state, "stops": bool(getattr(callback.model, "stop_training", 0))}


def restore_monitor(callback: Any, state: dict[str, Any]) -> bool:
    """Restores attributes, unless they are about another quantity."""
    if state.get("monitor") != getattr(callback, "monitor", None):
        return False
    for name in state.keys() & _KEPT:
        setattr(callback, name, state[name])
    # A subclass may have overruled the stop, or the patience may have grown.
    if state.get("stopped_epoch") and state.get("stops", True):
        if callback.wait >= callback.patience:
            callback.model.stop_training = True
        else:
            callback.stopped_epoch = 0
    return True


def best_path(checkpoint: Any) -> str | None:
    """The file that holds a `ModelCheckpoint`'s best model."""
    if "{" not in checkpoint.filepath:
        return checkpoint.filepath
    path, best, tried = checkpoint._paths
    return path if checkpoint.best is best else tried


def of_checkpoint(checkpoint: Any) -> dict[str, Any]:
    state = of_monitor(checkpoint)
    compare = getattr(checkpoint, "monitor_op", None)
    known = compare in (ops.less, ops.greater, np.less, np.greater)
    state["maximizes"] = compare in (ops.greater, np.greater) if known else None
    if getattr(checkpoint, "save_best_only", False):
        path, (best, found) = best_path(checkpoint), checkpoint._best_file
        if path and (best is not checkpoint.best or not found):
            found = backup_file.fingerprint(path)
        checkpoint._best_file = checkpoint.best, found
        state["file"] = [checkpoint.filepath, path, found]
    return state


def check_best_files(model: Any, callbacks: Any, states: Any) -> None:
    """Drops from `states` each best value whose file is not the saved one."""
    paths, saved = {}, {}
    for key, callback in callbacks.items():
        best_only = hasattr(callback, "_paths") and getattr(
            callback, "save_best_only", False
        )
        if best_only and isinstance(states.get(key), dict):
            pattern, path, saved[key] = states[key].get("file", [None] * 3)
            path = path if pattern == callback.filepath else ""
            paths[key] = path if "{" in callback.filepath else callback.filepath
    worker_backup.share_missing(model, [path or "" for path in paths.values()])
    found = {k: p and backup_file.fingerprint(p) for k, p in paths.items()}
    prints, founds = zip(*worker_backup.exchange(model, [saved, found]))
    for key, path in paths.items():
        state, known = states[key], [each.get(key) for each in prints]
        if "file" not in state:  # An earlier release stored no fingerprint.
            same = all(
                each.get(key) or not state.get("saved") for each in founds
            )
        else:
            same = all(each.get(key) and each[key] in known for each in founds)
            state["file"][1] = path
        if not same:
            state["best"] = None
        if (
            saved[key]
            and not found[key]
            and state["file"][0] == callbacks[key].filepath
        ):
            warnings.warn(
                f"'{path}' is missing, so the best model will be the best "
                "since the backup, not that of the whole run.",
                stacklevel=2,
            )


def restore_checkpoint(checkpoint: Any, state: dict[str, Any]) -> None:
    # An `initial_value_threshold` can be stricter than the backup.
    best: Any = state.get("best")
    own: Any = getattr(checkpoint, "best", None)
    maximizes = state["maximizes"]
    if maximizes is not None and all(map(np.isscalar, (best, own))):
        best = (max if maximizes else min)(best, own)
    best = own if best is None else best
    if not restore_monitor(checkpoint, {**state, "best": best}):
        return
    checkpoint._paths = state.get("file", [None] * 2)[1], best, None
    # It is found when an epoch ends, which is too late for a save on a batch.
    if maximizes is not None and getattr(checkpoint, "monitor_op", 0) is None:
        mode, checkpoint.mode = checkpoint.mode, "max" if maximizes else "min"
        checkpoint._set_monitor_op()
        checkpoint.mode = mode


def of_log(logger: Any) -> dict[str, Any]:
    from keras.src.callbacks.csv_logger import CSVLogger

    file = getattr(logger, "csv_file", None)
    # A subclass may have opened the file in its own way, or hold on to it.
    if not file or type(logger).on_train_begin is not CSVLogger.on_train_begin:
        return {"text": None}
    if isinstance(file, io.StringIO):  # Another worker may be ahead on disk.
        text: str | None = file.getvalue()
    else:
        text = worker_files.read_text(logger.filename)
    return {"text": text, "keys": getattr(logger, "keys", None)}


def _rows(logger: Any, text: str) -> list[list[str]]:
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=logger.sep))


def _replace_log(logger: Any, text: str) -> None:
    logger.csv_file.close()
    if worker_files.workers_of(logger.model):
        logger.csv_file = worker_files.ReplacedLog(logger.filename, text)
    else:
        worker_files.write_text(logger.filename, text)
        logger.csv_file = file_utils.File(logger.filename, "a")


def restore_log(logger: Any, state: dict[str, Any], epoch: int = 0) -> None:
    """Gives a `CSVLogger` the rows of the backup, and none from after it.

    A file that someone else has changed since then is left as it is.
    """
    text, found = state["text"], of_log(logger)["text"]
    if None in (text, found) or worker_files.left_to_chief(
        logger.model, logger.filename
    ):
        return
    rows = _rows(logger, found[len(text) :])
    later = [row[0] for row in rows if row and row[0] != "epoch"]
    first = logger.model._initial_epoch or epoch
    repeated = later == [str(first + i) for i in range(len(later))]
    if text.startswith(found) or (found.startswith(text) and repeated):
        if found != text:
            _replace_log(logger, text)
        logger.append_header |= not text
        if text and state["keys"] is not None:
            _go_on_with(logger, state["keys"])
            logger.writer.is_restored = True


def _go_on_with(logger: Any, keys: list[str]) -> None:
    logger.keys, fields = keys, ["epoch", *keys]
    logger.writer = csv.DictWriter(
        logger.csv_file, fields, delimiter=logger.sep
    )


def add_columns(logger: Any, logs: dict[str, Any]) -> None:
    """Makes room in restored rows for what the first run did not log."""
    if not getattr(logger.writer, "is_restored", False):
        return
    logger.writer.is_restored, text = False, io.StringIO()
    old, *rows = _rows(logger, of_log(logger)["text"])
    keys = sorted({*logger.keys, *logs})
    if len(keys) > len(logger.keys) and old == ["epoch", *logger.keys]:
        writer = csv.DictWriter(
            text, ["epoch", *keys], "NA", delimiter=logger.sep
        )
        writer.writeheader()
        writer.writerows(dict(zip(old, row)) for row in rows)
        _replace_log(logger, text.getvalue())
        _go_on_with(logger, keys)
