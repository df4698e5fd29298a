"""What Keras's own callbacks put in a backup, and how they take it back."""

from __future__ import annotations

import csv
import io
import warnings
from typing import Any

import numpy as np

from keras.src import ops
from keras.src.utils import file_utils
from keras.src.utils import worker_files


def attributes(callback: Any, *names: str) -> dict[str, Any]:
    """Those of `names` that `callback` has: a subclass may do without some."""
    return {n: getattr(callback, n) for n in names if hasattr(callback, n)}


def restore_monitor(callback: Any, state: dict[str, Any]) -> bool:
    """Restores attributes, unless they are about another quantity."""
    if state.get("monitor") != getattr(callback, "monitor", None):
        return False
    for name, value in state.items():
        setattr(callback, name, value)
    return True


def checkpoint_path(checkpoint: Any) -> str | None:
    """The one file that holds a `ModelCheckpoint`'s best model, if any does."""
    one_file = "{" not in str(getattr(checkpoint, "filepath", "{"))
    best_only = getattr(checkpoint, "save_best_only", False)
    return checkpoint.filepath if one_file and best_only else None


def of_checkpoint(checkpoint: Any) -> dict[str, Any]:
    state = attributes(
        checkpoint,
        "monitor",
        "best",
        "_batches_seen_since_last_saving",
        "_last_batch_seen",
    )
    path = checkpoint_path(checkpoint)
    state["saved"] = bool(path and file_utils.exists(path))
    compare = getattr(checkpoint, "monitor_op", None)
    known = compare in (ops.less, ops.greater, np.less, np.greater)
    state["maximizes"] = compare in (ops.greater, np.greater) if known else None
    return state


def restore_checkpoint(checkpoint: Any, state: dict[str, Any]) -> None:
    state = dict(state)
    saved, maximizes = state.pop("saved"), state.pop("maximizes")
    path = checkpoint_path(checkpoint)
    if saved and path and not file_utils.exists(path):
        # Otherwise the run could end without any such file.
        state.pop("best", None)
        warnings.warn(
            f"'{path}' is missing, so it will hold the best model since the "
            "backup, not the best of the whole run.",
            stacklevel=2,
        )
    # An `initial_value_threshold` can be stricter than the backup.
    bests: Any = state.get("best"), getattr(checkpoint, "best", None)
    if bests[0] is None:
        state.pop("best", None)
    elif maximizes is not None and all(map(np.isscalar, bests)):
        state["best"] = (max if maximizes else min)(bests)
    if not restore_monitor(checkpoint, state) or maximizes is None:
        return
    # It is found when an epoch ends, which is too late for a save on a batch.
    if getattr(checkpoint, "monitor_op", True) is None:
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


def _repeated_rows(logger: Any, text: str) -> bool:
    """Whether `text` holds only the rows that the run is about to write."""
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=logger.sep)
    epochs = [row[0] for row in rows if row and row[0] != "epoch"]
    first = logger.model._initial_epoch or 0
    return epochs == [str(first + i) for i in range(len(epochs))]


def restore_log(logger: Any, state: dict[str, Any]) -> None:
    """Gives a `CSVLogger` the rows of the backup, and none from after it.

    A file that someone else has changed since then is left as it is.
    """
    text, path = state["text"], logger.filename
    if text is None or worker_files.left_to_chief(logger.model, path):
        return
    found = of_log(logger)["text"]
    if found is None:
        return
    if not text.startswith(found) and not (
        found.startswith(text) and _repeated_rows(logger, found[len(text) :])
    ):
        return
    if found != text:
        logger.csv_file.close()
        if not worker_files.workers_of(logger.model):
            worker_files.write_text(path, text)
            logger.csv_file = file_utils.File(path, "a")
        else:
            logger.csv_file = worker_files.ReplacedLog(path, text)
    logger.keys, logger.writer = state["keys"], None
    if text:
        logger._restored_file = logger.csv_file
    elif found:  # The header went with the rows.
        logger.append_header = True
