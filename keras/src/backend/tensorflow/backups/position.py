"""Takes the input of a resumed `fit` to where it was at the backup.

An iterator of `fit` cannot be saved, so the earlier epochs are gone through
again without training. Mostly it is enough to start and end each, which moves a
seeded shuffle on. Batches are read only where later ones depend on that.
"""

from __future__ import annotations

import contextlib
import secrets
import time
import warnings
import weakref
from typing import Any
from typing import Callable
from typing import Iterator

import tensorflow as tf
from tensorflow.python.eager import context

from keras.src.backend.tensorflow.backups import encoding
from keras.src.backend.tensorflow.backups import generators
from keras.src.backend.tensorflow.backups import pipelines
from keras.src.backend.tensorflow.replicas import composite_inputs
from keras.src.callbacks import worker_backup
from keras.src.trainers.data_adapters import array_data_adapter
from keras.src.trainers.data_adapters import tf_dataset_adapter
from keras.src.trainers.data_adapters.py_dataset_adapter import PyDataset
from keras.src.trainers.epoch_iterator import EpochIterator

_DATASETS = (tf.data.Dataset, tf.distribute.DistributedDataset)
_STEPS_BETWEEN_CHECKS = 32

# How far this process has taken a dataset, by its id and the training run.
_reached: dict[tuple[int, int], dict[str, Any]] = {}


def _warn(message: str) -> None:
    warnings.warn(f"`BackupAndRestore` {message}", stacklevel=2)


def _order_of(x: Any) -> pipelines.Order:
    if isinstance(x, _DATASETS):
        return pipelines.order_of(x)
    return pipelines.Order(moves_on=_has_hooks(x))


def _has_hooks(x: Any) -> bool:
    return isinstance(x, PyDataset) and any(
        getattr(type(x), name) is not getattr(PyDataset, name)
        for name in ("on_epoch_begin", "on_epoch_end")
    )


def _seed_arrays(epochs: Any) -> None:
    """Gives arrays an order that can be saved, if Keras would draw any."""
    adapter = epochs.data_adapter
    if (
        isinstance(adapter, array_data_adapter.ArrayDataAdapter)
        and adapter._shuffle
        and getattr(adapter, "shared_order", True) is None  # Before Keras 3.16.
        and context.global_seed() is None
    ):
        from keras.src.backend.tensorflow.workers.inputs import SharedOrder

        epochs._order = adapter.shared_order = SharedOrder(secrets.randbits(31))
        epochs._distributed_dataset = None  # It holds a copy of the arrays.
        epochs._distributed_dataset = composite_inputs.distribute(
            epochs._distribute_strategy, adapter.get_tf_dataset()
        )


def _let_prefetch() -> None:
    """Gives an iterator that is about to be dropped the time of a step.

    It reads ahead during that step. If it gets to the end of a `repeat`, that
    starts its input once more, which moves a seeded shuffle on. One without
    prefetching does not, so we cannot read on in its place.
    """
    time.sleep(0.05)


def _read_step(epochs: Any, iterator: Any) -> bool:
    """Takes the batches of one step. Returns whether there were any."""
    for taken in range(epochs.steps_per_execution):
        if not iterator.get_next_as_optional().has_value():
            return taken > 0
    if epochs._num_batches and epochs._steps_seen >= epochs._num_batches:
        _let_prefetch()
    return True


def _go_through(
    epochs: Any, read: Callable[[], bool] | None, at_end: Callable[[], Any]
) -> None:
    """Runs an epoch as `fit` does, and reads its batches while `read()`."""
    adapter = epochs.data_adapter
    enqueuer = getattr(adapter, "enqueuer", None)
    until_empty = not epochs.steps_per_epoch and adapter.num_batches is None
    if (
        enqueuer and not read
    ):  # What it loads would be served in the next epoch.
        adapter.enqueuer = None
    try:
        # Past the hooks of the subclass, which take each step to be trained on.
        with EpochIterator.catch_stop_iteration(epochs):
            for step, *_, iterator in iter(epochs)._epoch_iterator:
                if read and read():
                    if not _read_step(epochs, iterator):
                        raise StopIteration
                elif until_empty or epochs.num_batches is None:
                    raise StopIteration
                if step + epochs.steps_per_execution >= (
                    epochs.num_batches or 0
                ):
                    at_end()
    finally:
        if enqueuer:
            adapter.enqueuer = enqueuer


class _Clock:
    """Allows reading for as long as all of it is likely to end in time."""

    def __init__(self, model: Any, seconds: float, steps: float) -> None:
        self._model, self._seconds, self._steps = model, seconds, steps
        self._start = time.monotonic()
        self._done = 0
        self.expired = False

    def __call__(self) -> bool:
        if not self.expired and self._done % _STEPS_BETWEEN_CHECKS == 0:
            spent = time.monotonic() - self._start
            needed = spent * max(self._steps / max(self._done, 1), 1)
            # The first batches are slow, as buffers fill.
            late = spent >= self._seconds / 10 and needed >= self._seconds
            self._agree(late)
        self._done += 1
        return not self.expired

    def _agree(self, late: bool) -> None:
        self.expired |= any(worker_backup.exchange(self._model, bytes(late)))

    def is_up(self) -> bool:
        self._agree(time.monotonic() - self._start >= self._seconds)
        return self.expired


class _Position:
    """Stands in for the epoch iterator of `fit`, and notes how far it has got.

    The record holds:
        sizes: What has to stay the same for the rest to have a meaning.
        first: The number of the first epoch.
        ended: How many epochs have ended since.
        carried: How many of those the current iterator has served.
        steps: The steps of the current epoch.
        length: The length of an epoch, which Keras may have had to find out.
        marks: By epoch, the random state at its "begin" and its "end".
    """

    def __init__(self, run: Any, epochs: Any, x: Any, val_x: Any) -> None:
        self._run, self._epochs, self._x, self._val_x = run, epochs, x, val_x
        self._model = run.model
        self._iterator = None
        self._saved: dict[str, Any] = {}
        self._generators = list(generators.GLOBAL)
        for dataset in (x, val_x):
            if isinstance(dataset, PyDataset):
                self._generators += generators.held_by(dataset)
        self.record: dict[str, Any] = {
            "sizes": [
                epochs._num_batches,
                epochs.steps_per_epoch,
                epochs.steps_per_execution,
                [type(generator).__name__ for generator in self._generators],
            ],
            "first": run.first_epoch,
            "ended": 0,
            "carried": 0,
            "steps": 0,
            "length": None,
            "marks": {},
        }

    def __getattr__(self, name: str) -> Any:
        return getattr(self._epochs, name)

    def _mark(self) -> list[Any]:
        order = getattr(self._epochs, "_order", None)
        states = [generators.get_state(each) for each in self._generators]
        return [*states, order._seed if order else None]

    def _go_to(self, mark: list[Any] | None) -> None:
        if mark is None:
            return
        for generator, state in zip(self._generators, mark):
            generators.set_state(generator, state)
        if mark[-1] is not None and getattr(self._epochs, "_order", None):
            self._epochs._order._seed = mark[-1]

    def state(self) -> dict[str, Any]:
        state = {"record": self.record, "now": self._mark()}
        if self.record["steps"]:
            state["metrics"] = generators.read(self._model.metrics_variables)
            logs = (self._run.batch_logs or {}).items()
            state["logs"] = dict(filter(encoding.can_encode, logs))
        return state

    def __iter__(self) -> Iterator[Any]:
        record, epochs = self.record, self._epochs
        done, record["steps"] = record["steps"], 0
        marks = record["marks"].setdefault(record["ended"], {})
        if done:
            self._reenter_epoch()
            self._go_to(marks["begin"])
        begin = marks["begin"] = self._mark()
        last = epochs.num_batches if _has_hooks(self._x) else None
        for step in epochs:
            record["steps"] += 1
            self._iterator = step[-1]
            if record["steps"] > done:
                yield step
            else:
                _read_step(epochs, self._iterator)
                if record["steps"] == done:
                    self._catch_up(begin)
            if last and step[0] + epochs.steps_per_execution >= last:
                marks["end"] = self._mark()

    @contextlib.contextmanager
    def catch_stop_iteration(self) -> Iterator[None]:
        record, epochs = self.record, self._epochs
        with epochs.catch_stop_iteration():
            yield
        goes_on = epochs._current_iterator is self._iterator
        carries = bool(epochs.steps_per_epoch) and goes_on
        self._iterator = None
        record["carried"] = record["carried"] + 1 if carries else 0
        record["ended"] += 1
        record["steps"], record["length"] = 0, epochs._num_batches
        if not _has_hooks(self._x):  # Only where reading would start.
            kept = {0, record["ended"] - record["carried"]}
            marks = record["marks"]
            record["marks"] = {i: marks[i] for i in kept & marks.keys()}

    def _reenter_epoch(self) -> None:
        """Undoes what `fit` and the callbacks did as the epoch began again."""
        model, run, saved = self._model, self._run, self._saved["metrics"]
        if not generators.fit(model.metrics_variables, saved):
            # One device builds its metrics in the first step.
            specs = self._epochs._distributed_dataset.element_spec
            with contextlib.suppress(Exception):
                model._symbolic_build(data_batch=specs)
        model.load_weights(run.backup._weights_path)
        run.restore()
        if run.same_replicas and generators.fit(model.metrics_variables, saved):
            generators.assign(model.metrics_variables, saved)
        else:
            _warn(
                "cannot restore the metrics, so the logs of this epoch cover "
                "only its remaining batches."
            )

    def _catch_up(self, begin: list[Any]) -> None:
        """Restores the generators that the input does not draw from."""
        states = zip(self._generators, begin, self._saved["now"])
        for generator, before, saved in states:
            state = generators.get_state(generator)
            if encoding.encode(state, {}) == encoding.encode(before, {}):
                generators.set_state(generator, saved)

    def _replay(self, order: pipelines.Order, validate: Any) -> None:
        record, epochs = self.record, self._epochs
        # Where such an epoch runs out can only be seen by reading it.
        open_ended = epochs.steps_per_epoch and epochs._num_batches is None
        start = record["ended"] - record["carried"]
        if order.unseeded:
            start = record["ended"]
        elif order.must_read or open_ended:
            start = 0
        length = epochs.steps_per_epoch or record["length"] or 0
        steps = (record["ended"] - start) * length / epochs.steps_per_execution
        seconds = self._run.backup.max_replay_seconds
        clock = _Clock(self._model, seconds, steps)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # These epochs have had theirs.
            for index in range(record["ended"]):
                if _has_hooks(self._x) and clock.is_up():
                    break
                marks = record["marks"].get(index, {})
                self._go_to(marks.get("begin"))
                _go_through(
                    epochs,
                    clock if index >= start and not clock.expired else None,
                    lambda marks=marks: self._go_to(marks.get("end")),
                )
                if not epochs.steps_per_epoch:
                    epochs._num_batches = record["length"]
                validate(record["first"] + index, clock)
        if clock.expired:
            _warn(
                f"would take over {seconds} seconds to read the earlier epochs "
                "again. Without that, the data may come in another order than "
                "in an unbroken run, or start over. To wait, raise the "
                "callback's attribute `max_replay_seconds`."
            )

    def resume(self, saved: dict[str, Any], validate: Any) -> None:
        record, x = saved["record"], self._x
        adapters = (
            array_data_adapter.ArrayDataAdapter,
            tf_dataset_adapter.TFDatasetAdapter,
        )
        if not (
            isinstance(self._epochs.data_adapter, adapters)
            or isinstance(x, PyDataset)
        ):
            return _warn(
                f"cannot take a {type(x).__name__} back to where it was. The "
                "epoch starts over with the next batch that it yields. Arrays, "
                "a `PyDataset` and a `tf.data.Dataset` resume exactly."
            )
        if record["sizes"] != self.record["sizes"]:
            if record["steps"]:
                _warn("starts the epoch over, as its batches have changed.")
            return None
        self.record, self._saved = record, saved
        order = _order_of(x)
        reached = _reached.get((id(x), self._run.backup._run))
        if reached and order.moves_on:
            if reached["steps"] or reached["ended"] != record["ended"]:
                _warn(
                    "cannot rewind a dataset that the interrupted `fit` has "
                    "used, so its order differs from that of an unbroken run. "
                    "Make the dataset anew."
                )
        else:
            self._replay(order, validate)
            if order.unseeded and record["steps"]:
                _warn(
                    "resumes inside an epoch of a dataset that is shuffled "
                    "without a seed, so that epoch repeats some rows and "
                    "misses others. Pass a `seed` to `shuffle`."
                )
        return self._go_to(saved["now"])

    def remember(self) -> None:
        for dataset in (self._x, self._val_x):
            if isinstance(dataset, (*_DATASETS, PyDataset)):
                key = id(dataset), self._run.backup._run
                if key not in _reached:
                    weakref.finalize(dataset, _reached.pop, key, None)
                _reached[key] = self.record


def _validation(
    run: Any, epochs: Any, x: Any, steps: int | None, frequency: Any
) -> Callable[[int, _Clock], None]:
    """Returns a function that goes through the validation after an epoch."""
    model, order = run.model, _order_of(x)
    if order.unseeded or not order.moves_on:
        return lambda epoch, clock: None
    if (id(x), run.backup._run) in _reached:
        return lambda epoch, clock: None
    batches = type(epochs)(
        x=x,
        distribute_strategy=model.distribute_strategy,
        steps_per_execution=model.steps_per_execution,
        steps_per_epoch=steps,
    )

    def validate(epoch: int, clock: _Clock) -> None:
        if model._should_eval(epoch, frequency):
            model._maybe_symbolic_build(iterator=batches)
            batches.reset()
            read = order.must_read and not clock.expired
            _go_through(batches, clock if read else None, lambda: None)
            if read and steps:
                _let_prefetch()

    return validate


def _epoch_of(record: dict[str, Any]) -> int:
    return record["first"] + record["ended"]


def follow(
    run: Any,
    epochs: Any,
    logs: dict[str, Any],
    x: Any,
    validation: tuple[Any, int | None, Any],
) -> Any:
    """Returns what `fit` is to take its steps from.

    Args:
        run: The `run_state.Run` of the `fit`.
        epochs: Its epoch iterator, which has not been used.
        logs: Gets the logs of the last batch, in case the epoch has no other.
        x: Its input.
        validation: Its `validation_data`, `validation_steps` and
            `validation_freq`.
    """
    data, steps, frequency = validation
    val_x = data[0] if isinstance(data, (list, tuple)) else data
    _seed_arrays(epochs)
    position = _Position(run, epochs, x, val_x)
    saved = run.saved.get("more")
    if saved and _epoch_of(saved["record"]) == run.first_epoch:
        validate = _validation(run, epochs, val_x, steps, frequency)
        position.resume(saved, validate)
        if position.record["steps"]:
            logs.update(saved["logs"])
    position.remember()
    # The callbacks outlive `fit`, and must not keep its data.
    state = weakref.WeakMethod(position.state)
    run.more_state = lambda: (method := state()) and method()
    return position
