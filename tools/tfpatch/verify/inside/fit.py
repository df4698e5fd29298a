"""Takes the place of `fit`: trains on the frozen batches from the frozen state, and records it."""

import contextlib
import functools
import inspect
import random
from typing import Any

import tensorflow as tf

from tfpatch import Error
from tfpatch.verify import drift, places, snapshot
from tfpatch.verify.arm import Record
from tfpatch.verify.inside import batches, names, recorder, script, taps, variables
from tfpatch.verify.inside.devices import strategy
from tfpatch.verify.inside.state import ARM, FACTS, PLAN, finish
from tfpatch.verify.wrapping import wrap

_BATCHES = "short batch" if PLAN.only_short else "batches"


def _freeze(keras: Any, fit: Any, arguments: dict[str, Any]) -> batches.Frozen:
    """The first batches, as Keras's own `fit` makes them of these arguments."""
    frozen = batches.start(PLAN.steps, arguments)

    def take(iterator: Any) -> dict[str, float]:
        frozen.spec = iterator.element_spec
        if not frozen.take(iterator.get_next()):
            raise InterruptedError
        return {"loss": 0.0}

    def make_train_function(*_: Any, **__: Any) -> Any:
        spy.train_function = take
        return take

    def end_epoch(*_: Any) -> None:
        if len(frozen.batches) == frozen.count and not arguments.get("steps_per_epoch"):
            raise InterruptedError

    spy = keras.Model()
    spy.compile()
    spy.make_train_function = make_train_function
    quiet: dict[str, Any] = {"verbose": 0, "validation_freq": [], "initial_epoch": 0}
    quiet["callbacks"] = [keras.callbacks.LambdaCallback(on_epoch_end=end_epoch)]
    with contextlib.suppress(InterruptedError):
        fit(spy, **arguments | quiet | {"epochs": PLAN.steps})
    if not frozen.batches:
        raise Error("the data of `fit` has no batch")
    frozen.save(_BATCHES)
    return frozen


class Replay:
    def __init__(self, keras: Any, fit: Any, model: Any, data: Any) -> None:
        self.keras, self.fit, self.model, self.data = keras, fit, model, data

    def _optimizers(self) -> list[Any]:
        held = [o for layer in self.model._flatten_layers() for o in vars(layer).values()]
        held += [o for each in held if isinstance(each, list | tuple) for o in each]
        return [o for o in held if hasattr(type(o), "apply_gradients")]

    def _state(self) -> list[Any]:
        """What all arms start from. An earlier `fit` has left each with slots of its own."""
        slots = recorder.of_optimizers(self._optimizers()) if PLAN.fit > 1 else []
        return recorder.of_layer(self.model, "variables") + slots

    def _groups(self) -> recorder.Groups:
        trained, weights = (
            recorder.of_layer(self.model, f"{a}weights") for a in ("trainable_", "")
        )
        return recorder.groups(trained, weights, self._optimizers())

    def build(self) -> None:
        """Makes the variables that the first step would make, and leaves their first values."""
        batch = next(iter(strategy().experimental_distribute_dataset(self.data)))
        step = functools.partial(strategy().run, self.model.train_step, (batch,))
        if self.model.run_eagerly or tf.config.functions_run_eagerly():
            before = snapshot.Snapshot()
            with before.noting_new_variables():
                step()
            before.restore()
        else:
            tf.function(lambda: step() and None).get_concrete_function()

    def run(self, ulps: float = 0, seed: int = 0) -> list[Record]:
        steps = recorder.Recorder()

        def begin(logs: Any) -> None:
            if len(self._state()) < variables.count("state"):
                self.build()
            variables.load("state", self._state())
            if ulps:
                variables.nudge(self._groups()["update"], ulps, FACTS["epsilon"], seed)
            steps.begin(self._groups())

        def record(batch: int, logs: dict[str, Any]) -> None:
            steps.record(self._groups(), logs)

        class Recording(self.keras.callbacks.Callback):
            on_train_begin, on_train_batch_end = staticmethod(begin), staticmethod(record)

        self.fit(self.model, self.data, verbose=0, callbacks=[Recording()])
        return steps.steps

    def reference(self) -> Record:
        """Freezes the state, and runs the reference, its repeat and the nudged controls."""
        self.build()
        layers = list(self.model._flatten_layers())
        FACTS["epsilon"] = recorder.epsilon(layers)
        variables.save("state", self._state())
        known = {id(getattr(v, "_value", v)) for v in self._state()}
        others = [v for v in snapshot.variables() if id(v) not in known]
        variables.save("others", others)
        runs = []
        for seed, ulps in enumerate([0, 0, *drift.nudges(FACTS["epsilon"])]):
            variables.load("others", others)
            runs.append((ulps, self.run(ulps, seed)))
        about = names.of_layers(layers, self._groups()) | names.of_model(self.model)
        return {"steps": runs[0][1], "controls": runs[1:], "about": about}


def _check(keras: Any, fit: Any, model: Any, arguments: dict[str, Any]) -> Record:
    if model.distribute_strategy is not strategy():
        raise Error("the model is made outside the scope of the script's own strategy")
    FACTS.update(stride=int(tf.identity(model.steps_per_execution)), line=places.running())
    frozen = _freeze(keras, fit, arguments) if ARM.reference else batches.load(_BATCHES)
    FACTS["rows"] = [*map(batches.rows, frozen.batches)]
    FACTS["compiled"] = script.set_jit_compile(model)
    random.seed(0)  # Keras takes the seeds of new layers from it.
    taps.start()
    with frozen.served() as data:
        replay = Replay(keras, fit, model, data)
        return replay.reference() if ARM.reference else {"steps": replay.run()}


def _cut_short(fit: Any, model: Any, arguments: dict[str, Any]) -> Any:
    """One step, with its validation and callbacks, since later lines may need what those leave."""
    script.set_jit_compile(model)
    short = {"epochs": arguments.get("initial_epoch", 0) + 1, "steps_per_epoch": 1}
    return fit(model, **arguments | short | {"validation_steps": 1, "validation_freq": 1})


def _fit(keras: Any, fit: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
    arguments = inspect.signature(fit).bind(model, *args, **kwargs).arguments
    del arguments["self"]
    FACTS.update(training=True, fits=FACTS["fits"] + 1)
    try:
        script.check_backend(keras)
        recorder.prepare(keras)
        if FACTS["fits"] < PLAN.fit:
            return _cut_short(fit, model, arguments)
        finish(**_check(keras, fit, model, arguments))
    except Exception as error:  # noqa: BLE001 - The script must not catch it and go on.
        finish(error=places.failure(error))
    finally:
        FACTS["training"] = False


def install(keras: Any) -> None:
    wrap(keras.Model, "fit", functools.partial(_fit, keras))
