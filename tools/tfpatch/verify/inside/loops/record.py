"""What each step of a loop leaves, and when there are enough.

The first step only builds the variables. At its end all arms take the reference's state, and the
steps after it are compared.
"""

import atexit
import sys
from typing import Any, NoReturn

import tensorflow as tf
from tensorflow.python.ops import gen_math_ops

from tfpatch.verify import places
from tfpatch.verify.inside import names, recorder, replicas, script, taps, variables
from tfpatch.verify.inside.loops import xla
from tfpatch.verify.inside.state import ARM, FACTS, PLAN, finish
from tfpatch.verify.wrapping import wrap

_SPARE_STEPS = 8  # To wait for an optimizer that has had no turn, as a WGAN's generator's.


class LoopRecord:
    def __init__(self) -> None:
        self.recorder, self.begun = recorder.Recorder(), False
        self.trained: list[Any] = []
        self.applied: list[Any] = []
        self.made: list[Any] = []  # Optimizers too.
        self.counts: list[tuple[Any, int]] = []  # Theirs at the start.
        self.about: dict[Any, Any] = {"loss": [], "metric": [], "update": []}
        self.means: list[str] = []  # The lines that have taken a mean since the last gradient.
        self.logs: dict[str, Any] = {}

    def install(self) -> None:
        FACTS.update(rows=[], stride=1, compiled=False, step_functions=[])
        taps.start()
        atexit.register(self._end)
        wrap(sys, "excepthook", self._error)
        wrap(tf.GradientTape, "gradient", self._gradient)
        if ARM.reference:
            wrap(gen_math_ops, "mean", self._mean)

    def note_optimizer(self, original: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        original(optimizer, *args, **kwargs)
        self.made.append(optimizer)

    def note_update(self, optimizer: Any, trained: Any) -> None:
        self.applied = recorder.unique([*self.applied, optimizer])
        self.trained = recorder.unique([*self.trained, *trained])
        FACTS["compiled"] |= xla.is_on()
        if line := places.caller():
            FACTS.setdefault("line", line)
            self.about["update"] += [line] * (line not in self.about["update"])

    def note_logs(self, model: Any, logs: Any) -> None:
        """Those of `train_on_batch`."""
        numbered = {f"number {i}" if i else "loss": v for i, v in enumerate(tf.nest.flatten(logs))}
        self.logs = logs if isinstance(logs, dict) else numbered
        if ARM.reference:
            self.about |= names.of_model(model)

    def _mean(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        if result.shape.rank == 0 and replicas.in_training() and (line := places.caller()):
            self.means.append(line)
        return result

    def _gradient(self, original: Any, tape: Any, /, target: Any, *args: Any, **kwargs: Any) -> Any:
        if script.is_caller() and isinstance(target, tf.Tensor) and (line := places.caller()):
            taps.loss(line, target)
            self.about.setdefault(("loss", line), [*[*dict.fromkeys(self.means[::-1])][:2], line])
            self.means.clear()
        return original(tape, target, *args, **kwargs)

    def _groups(self) -> recorder.Groups:
        weights = [v for layer in taps.layers() for v in recorder.of_layer(layer, "weights")]
        trained = recorder.unique([*(v for v in weights if v.trainable), *self.trained])
        return recorder.groups(trained, weights, self.applied)

    def _begin(self) -> None:
        groups = self._groups()
        FACTS["epsilon"] = recorder.epsilon(taps.layers())
        state = [variable for group in groups.values() for variable in group]
        (variables.save if ARM.reference else variables.load)("state", state)
        if ARM.ulps:
            variables.nudge(groups["update"], ARM.ulps, FACTS["epsilon"], ARM.seed)
        self.recorder.begin(groups)
        self.counts = [(each, int(each.iterations)) for each in self.made if ARM.reference]
        self.begun = True

    def _record(self) -> None:
        self.recorder.record(self._groups(), self.logs)
        tapped = self.recorder.steps[-1]["taps"]
        rows = next((parts[0][0, 1] for key, parts in tapped.items() if " input " in key), 0)
        FACTS["rows"].append(int(replicas.place().parts[0][2] if PLAN.distributed else rows))
        waiting = any(int(optimizer.iterations) == count for optimizer, count in self.counts)
        if len(self.recorder.steps) >= PLAN.steps + _SPARE_STEPS * waiting:
            self._end()

    def end_step(self) -> None:
        try:
            (self._record if self.begun else self._begin)()
        except Exception as error:  # noqa: BLE001 - The script must not catch it and go on.
            finish(error=places.failure(error))
        self.logs = {}

    def _end(self) -> None:
        if self.recorder.steps:
            about = ARM.reference and names.of_layers(taps.layers(), self._groups()) | self.about
            finish(steps=self.recorder.steps, controls=[], about=about)

    def _error(self, report: Any, /, *args: Any) -> None:
        if len(self.recorder.steps) >= PLAN.steps:  # It was only waiting for an optimizer.
            self._end()
        report(*args)

    def end_at_fit(self, *_: Any, **__: Any) -> NoReturn:
        self._end()
        finish(loop=None)  # The one update only built the optimizer.
