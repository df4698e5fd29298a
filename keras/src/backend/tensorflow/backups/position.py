"""Takes the input of a resumed `fit` to where it was at the backup.

A pass is the life of one iterator: an epoch, or several with `steps_per_epoch`.
A backup holds the input's state as the pass began, the number of its steps, and
fingerprints of its first and its last batch. To resume, that state is set and
those batches are read and compared. If they differ, the epoch starts over.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import math
import warnings
import weakref
from typing import Any
from typing import Iterator

import tensorflow as tf

from keras.src.backend.tensorflow.backups import encoding
from keras.src.backend.tensorflow.backups import generators
from keras.src.backend.tensorflow.backups import members
from keras.src.backend.tensorflow.backups import sources
from keras.src.backend.tensorflow.backups.run_state import RunState
from keras.src.backend.tensorflow.loop.part import Part
from keras.src.callbacks import worker_backup
from keras.src.trainers.data_adapters.py_dataset_adapter import PyDataset

_UNREAD = {"taken": 0, "steps": 0, "first": None, "last": None}
_CHANGED = "its batches are not those of the interrupted run"


def _warn(reason: str) -> None:
    warnings.warn(
        f"`BackupAndRestore` starts the epoch and the input over, as {reason}. "
        "Some rows are trained on twice. To resume exactly, give each "
        "`shuffle` a seed, and a `PyDataset` that changes itself the methods "
        "`get_backup_state` and `set_backup_state`.",
        stacklevel=2,
    )


def _read(iterator: Any, count: int) -> Iterator[Any]:
    for _ in range(count):
        if not (batch := iterator.get_next_as_optional()).has_value():
            return
        yield batch.get_value()


class Position(Part):
    """Notes how far the input has got, in a record with these keys.

    made, begin, start: The input's state as the iterator was made, if that was
        in the epoch before; as the pass began; and as this epoch did.
    taken, steps: The steps of the pass, and those of this epoch.
    first, last: The number and the fingerprint of an early step, and the
        fingerprint of the last.
    """

    serves = RunState.serves

    @contextlib.contextmanager
    def around_call(self) -> Iterator[None]:
        try:
            yield
        finally:  # In the garbage collector, an iterator's end can deadlock.
            self.loop.iterator = None
            if self.loop.batches is not None:
                self.loop.batches._epoch_iterator = None

    def begin(self) -> None:
        loop, batches = self.loop, self.loop.batches
        self._run = run = loop.part(RunState)
        data = loop.arguments["validation_data"]
        data = data[0] if isinstance(data, (list, tuple)) else data
        self._input = sources.Source(loop.arguments["x"], batches)
        self._validation = sources.Source(data)
        self._each = each = batches.steps_per_execution
        self._sizes = [batches._num_batches, batches.steps_per_epoch, each]
        self._iterator: Any = lambda: None
        self._made: Any = None
        self._batch: Any = None  # The last that a step was handed.
        self._at: dict[str, Any] = {}
        self._held: list[Any] = []  # Batches that were read, and are still due.
        self._skips, self._traced = 0, False
        run.input_state = self._state
        saved = run.saved.get("input") or {}
        self._saved = saved if saved.get("epoch") == run.first_epoch else {}
        if self._saved:
            if saved.get("validated") and isinstance(data, PyDataset):
                self._look_at_validation(data)
            self._validation.set(saved["validation"])
            self._input.set(saved["now"])
            self._random = generators.get_global()
        if self._saved.get("steps"):
            optimizer = getattr(loop.model.optimizer, "variables", ())
            variables = [*loop.model.variables, *optimizer]
            self._weights = variables, generators.read(variables)

    def _look_at_validation(self, data: PyDataset) -> None:
        """Repeats the first validation's look at shapes, without its draws."""
        model, states = self.loop.model, generators.get_global()
        model._eval_epoch_iterator = type(self.loop.batches)(
            x=data,
            distribute_strategy=model.distribute_strategy,
            steps_per_execution=model.steps_per_execution,
            steps_per_epoch=self.loop.arguments["validation_steps"],
            shuffle=False,
        )
        generators.set_global(states)

    def _get(self) -> dict[str, Any]:
        return {**self._input.get(), "random": generators.get_global()}

    def _exchange(self, value: Any) -> list[Any]:
        return worker_backup.exchange(self.loop.model, value)

    def _next_epoch(self) -> dict[str, Any]:
        batches, now = self.loop.batches, self._get()
        kept = batches._current_iterator if batches.steps_per_epoch else None
        if kept is not None and kept is self._iterator():
            return {**self._at, "steps": 0, "start": now}
        made = None if kept is None else self._made
        return {**_UNREAD, "made": made, "begin": now, "start": now}

    def _state(self, logs: Any) -> dict[str, Any]:
        self._note_batch()
        at = self._next_epoch() if logs is None else self._at
        validation = getattr(self.loop.model, "_eval_epoch_iterator", None)
        return {
            **at,
            "epoch": self.loop.epoch + (logs is None),
            "sizes": self._sizes,
            "now": at["start"] if logs is None else self._input.get(),
            "validation": self._validation.get(),
            "validated": validation is not None,
            "metrics": generators.read(self.loop.model.metrics_variables),
            "logs": dict(filter(encoding.can_encode, (logs or {}).items())),
        }

    def begin_epoch(self) -> None:
        self._at = self._next_epoch()
        saved, self._saved = self._saved, {}
        if saved and (saved["taken"] or saved["made"]):
            self._rewind(saved)

    def begin_step(self, iterator: Any) -> bool:
        self._iterator = weakref.ref(iterator)
        if self._saved and not self._catch_up(iterator):
            return True
        if self._skips:
            self._skips -= 1
            self.end_step()
            return True
        at, length = self._at, self.loop.batches.steps_per_epoch
        at.update(taken=at["taken"] + 1, steps=at["steps"] + 1, last=None)
        inside = [b for b in self._run.backups if b.save_freq != "epoch"]
        due = (length and at["steps"] * self._each >= length) or any(
            not members.is_builtin(b, "_should_save_on_batch")
            or b._batches_seen_since_last_saving + self._each >= b.save_freq
            for b in inside
        )
        # The step is first traced as usual, so that one trace serves both ways.
        due = due or ((inside or length) and self._traced and not at["first"])
        self._traced = True
        # Keras's step function takes any iterator. A user's may not.
        module = getattr(self.loop.model.train_function, "__module__", "")
        if self._held or (due and module == self.loop.batches.__module__):
            self.loop.iterator = self._hand_over(iterator)
        return False

    def _hand_over(self, iterator: Any) -> Iterator[Any]:
        held, self._held = self._held[: self._each], self._held[self._each :]
        for batch in held or _read(iterator, self._each):
            self._batch = batch
            yield batch
        if self._batch is None:
            raise tf.errors.OutOfRangeError(None, None, "End of sequence")

    def _note_batch(self) -> None:
        at, batch, self._batch = self._at, self._batch, None
        if batch is not None:
            at["last"] = sources.fingerprint(self.loop.model, batch)
            at["first"] = at["first"] or [at["taken"], at["last"]]

    def end_step(self) -> None:
        self._note_batch()
        whole, length, _ = self._sizes
        if whole and length and self.loop.batches._steps_seen >= whole:
            self._made = self._get()  # Keras now makes the next iterator.

    def _rewind(self, saved: dict[str, Any]) -> None:
        """Sets the input's state, and decides how many batches to read."""
        batches, source, steps = self.loop.batches, self._input, saved["steps"]
        total = count = saved["taken"] * self._each
        before = total - steps * self._each  # In epochs that have finished.
        if not steps:
            saved["start"] = self._at["start"]
            self._random = saved["start"]["random"]
        begin = saved["begin"] if total else saved["start"]
        source.set(saved["start"], "own")
        reason, length, whole = "", 0, self._sizes[0] or math.inf
        if saved["sizes"] != self._sizes:
            reason = "the number of its batches has changed"
        elif not total or (source.can_skip_pass and total >= whole):
            count = 0  # None of the pass is done, or all of it.
        elif not saved["last"]:
            reason = "the backup has no fingerprint of its last batch"
        else:
            reason, length = source.examine(total, before > 0)
        inside = bool(length) and bool(steps or source.rest(total, length))
        reasons, insides = zip(*self._exchange([reason, inside]))
        if any(reasons):
            self._at = self._next_epoch()
            if steps or not source.is_unseeded:
                _warn(max(reasons))
            return
        made, rounds = None, 0
        if length:  # Go straight to the last batch, or past it.
            count = int(any(insides))
            made, rounds = source.without_first(total - count, length)
        source.set(saved["made"] or begin, "counters", "order", rounds=rounds)
        if before or saved["made"]:
            made = batches._get_iterator() if made is None else made
            batches._current_iterator, batches._steps_seen = iter(made), before
            self._iterator = weakref.ref(batches._current_iterator)
        if saved["made"]:
            source.set(begin, "counters", "order", rounds=rounds)
        self._at = {**saved, "begin": begin}
        if count or steps:
            generators.set_global(begin["random"])
            self._saved, self._count = saved, count

    def _catch_up(self, iterator: Any) -> bool:
        """Reads up to the position. Returns whether `iterator` can go on."""
        saved, self._saved, held = self._saved, {}, []
        batches, carried = self.loop.batches, saved["taken"] > saved["steps"]
        unread = generators.get_global()  # The first read starts prefetching.
        if whole := self._count == saved["taken"] * self._each:
            # A live stream loses nothing by this look.
            number, first = saved["first"]
            held = list(_read(iterator, number * self._each))
            if not self._agree(held, first, saved["last"]):
                self._held, batches._steps_seen = held, self._each
                self._at.update(_UNREAD)
                generators.set_global(self._random)
                _warn(_CHANGED)
                return True
        rest = _read(iterator, self._count - len(held))
        last = collections.deque(itertools.chain(held, rest), 1)
        if not self._count:
            self._input.set(saved["now"], "counters")
        elif not self._agree(last, saved["last"], saved["first"][1]):
            batches.reset()
            batches._epoch_iterator = self._start_over(saved)
            _warn(_CHANGED)
            return False
        if carried:
            self._input.set(saved["start"], "order")
        self._skips = saved["steps"]
        if self._skips:
            self._restore_epoch(saved)
        states, restored = list(self._random), self._run.saved["random"]
        for i, now in enumerate(generators.get_global()):
            # One that the input draws from has got to its place by itself.
            drawn = whole and not encoding.same(now, unread[i])
            if drawn and encoding.same(states[i], restored[i]):
                states[i] = None
        generators.set_global(states)
        return True

    def _agree(self, read: Any, saved: list[int], other: list[int]) -> bool:
        found = sources.fingerprint(self.loop.model, read[-1]) if read else []
        same = sources.is_same(found, saved, other)
        # A few labels can agree by chance.
        same &= found == saved or self._input.may_augment()
        return all(self._exchange(same))

    def _start_over(self, saved: dict[str, Any]) -> Iterator[Any]:
        self.loop.iterator = None  # This ends it, and its prefetching.
        self._input.start_over(saved["begin"])
        generators.set_global(self._random)
        self._at = self._next_epoch()
        yield from self.loop.batches._enumerate_iterator()

    def _restore_epoch(self, saved: dict[str, Any]) -> None:
        """Undoes what `fit` and the callbacks did as the epoch began again."""
        model, run, metrics = self.loop.model, self._run, saved["metrics"]
        if len(model.metrics_variables) != len(metrics):
            # One device builds its metrics in the first step.
            specs = self.loop.batches._distributed_dataset.element_spec
            with contextlib.suppress(Exception):
                model._symbolic_build(data_batch=specs)
        generators.assign(*self._weights)
        del self._weights
        run.restore_callbacks()
        self.loop.logs.update(saved["logs"])  # No step may follow.
        variables = model.metrics_variables
        if not (run.same_replicas and generators.assign(variables, metrics)):
            warnings.warn(
                "`BackupAndRestore` cannot restore the metrics, so the logs of "
                "this epoch cover only its remaining batches.",
                stacklevel=2,
            )
